//! What well-known programs do with their arguments.
//!
//! A row must list every option that takes a separate value, or that value would pass for an operand.

use crate::How::{self, List, Modes, Print, Read, Run, Unlink, Write};
use crate::options::{OptionList, Style, Takes, is_listed};

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    Ignored,
    Each(How),
    /// Folders to make.
    Folders,
    /// How the first operand is touched, then how the others are.
    FirstThen(Option<How>, Option<How>),
    /// Sources, then the place that they go to.
    Transfer(Transfer),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    Copy,
    /// A copy whose operands may be on another host.
    Remote,
    Move,
    HardLink,
    SymbolicLink,
}

/// When a program without operands works on the working directory.
#[derive(Clone, Copy, PartialEq)]
pub enum DefaultsToCwd {
    Never,
    Always,
    IfRecursive,
    UnlessPiped,
}

/// How one program uses its options and operands.
pub struct Usage {
    pub operands: Operands,
    /// Options that change what the operands are. The first that is present counts.
    pub operands_if: &'static [(OptionList, Operands)],
    /// The first operand is a pattern, script or mode, unless one of these options gives that.
    pub script_unless: Option<OptionList>,
    /// Options that make it reach below its operands; `ALWAYS` if it needs none.
    pub recursive: OptionList,
    /// Options that preserve the operands' content, as `tee -a` does; `ALWAYS` if it needs none.
    pub keeps_content: OptionList,
    pub defaults_to_cwd: DefaultsToCwd,
    pub style: Style,
    /// Options whose value is a path.
    pub path_options: &'static [(OptionList, How)],
    /// Options whose value is not a path, or not one to report.
    pub value_options: OptionList,
    /// Options that take a value only if it is joined on, as in `sed -i.bak`.
    pub suffix_options: OptionList,
    pub two_value_options: OptionList,
}

/// In place of a list of options: the program behaves so without any.
pub const ALWAYS: OptionList = "always";
pub const TARGET_FOLDER: OptionList = "-t --target-directory";

impl Usage {
    pub fn takes(&self, option: &str) -> Takes {
        if is_listed(self.value_options, option) || self.path_options.iter().any(|(names, _)| is_listed(names, option))
        {
            Takes::Value
        } else if is_listed(self.suffix_options, option) {
            Takes::Suffix
        } else if is_listed(self.two_value_options, option) {
            Takes::TwoValues
        } else {
            Takes::Nothing
        }
    }
}

const fn row(operands: Operands, value_options: OptionList) -> Usage {
    Usage {
        operands,
        value_options,
        operands_if: &[],
        script_unless: None,
        recursive: "",
        keeps_content: "",
        defaults_to_cwd: DefaultsToCwd::Never,
        style: Style::Mixed,
        path_options: &[],
        suffix_options: "",
        two_value_options: "",
    }
}

const fn each(how: How, value_options: OptionList) -> Usage {
    row(Operands::Each(how), value_options)
}

const fn transfer(transfer: Transfer, recursive: OptionList, value_options: OptionList) -> Usage {
    Usage { recursive, ..row(Operands::Transfer(transfer), value_options) }
}

/// A program of which only some options are known.
const fn options_only(style: Style, path_options: &'static [(OptionList, How)], value_options: OptionList) -> Usage {
    Usage { style, path_options, ..row(Operands::Ignored, value_options) }
}

const IN_THEN_OUT: Operands = Operands::FirstThen(Some(Read), Some(Write));

pub fn find(name: &str) -> Option<&'static Usage> {
    USAGES.iter().find(|(names, _)| names.contains(&name)).map(|(_, usage)| usage)
}

#[rustfmt::skip]
static USAGES: &[(&[&str], Usage)] = &[
    (&["cat"], each(Print, "")),
    (&["nl"], each(Print, "-b -d -f -h -i -l -n -s -v -w --body-numbering --number-format --number-separator \
        --number-width")),
    (&["bat", "batcat"], Usage {
        operands_if: &[("-r --line-range -d --diff", Operands::Each(Read))],
        ..each(Print, "-r --line-range -l --language -H --highlight-line -m --map-syntax --style --theme --color \
            --paging --pager --wrap --tabs --file-name --decorations --terminal-width")
    }),
    (&["head", "tail"], each(Read, "-n --lines -c --bytes -s --sleep-interval --pid")),
    (&["wc", "rev", "zcat", "md5sum", "sha1sum", "sha256sum", "sha512sum"], each(Read, "")),
    (&["less", "more"], each(Read, "-p -P -x")),
    (&["shasum"], each(Read, "-a --algorithm")),
    (&["tac"], each(Read, "-s --separator")),
    (&["cut", "paste"], each(Read, "-b --bytes -c --characters -d --delimiter --delimiters -f --fields \
        --output-delimiter")),
    (&["comm", "cmp"], each(Read, "-i --ignore-initial -n --bytes --output-delimiter")),
    (&["od"], each(Read, "-A -j -N -S -t")),
    (&["hexdump", "strings"], each(Read, "-e -f -n -s -t")),
    (&["file"], each(Read, "-e -f -F -m -P")),
    (&["base64"], Usage { path_options: &[("-o", Write)], ..each(Read, "-w --wrap -b") }),
    (&["sort"], Usage {
        path_options: &[("-o --output", Write)],
        ..each(Read, "-k --key -t --field-separator -S --buffer-size -T --temporary-directory --parallel --sort")
    }),
    (&["uniq"], row(IN_THEN_OUT, "-f --skip-fields -s --skip-chars -w --check-chars")),
    (&["diff"], Usage {
        recursive: "-r --recursive",
        ..each(Read, "-C -U -W --width -x --exclude -X --exclude-from -I --ignore-matching-lines -L --label -F -S -D")
    }),
    (&["grep", "egrep", "fgrep"], Usage {
        script_unless: Some("-e --regexp -f --file"),
        recursive: "-r -R --recursive --dereference-recursive",
        defaults_to_cwd: DefaultsToCwd::IfRecursive,
        path_options: &[("-f --file", Read)],
        ..each(Read, "-e --regexp -A -B -C -m -d -D --after-context --before-context --context --max-count --include \
            --exclude --exclude-dir --exclude-from --label --directories --devices --binary-files --group-separator")
    }),
    (&["rg"], Usage {
        operands_if: &[("--files", Operands::Each(List)), ("--type-list", Operands::Ignored)],
        script_unless: Some("-e --regexp -f --file --files"),
        recursive: ALWAYS,
        defaults_to_cwd: DefaultsToCwd::UnlessPiped,
        path_options: &[("-f --file", Read)],
        ..each(Read, "-e --regexp -A -B -C -m -M -d -E -j -r -g -t -T --after-context --before-context --context \
            --max-count --max-columns --max-depth --max-filesize --encoding --engine --threads --replace --glob \
            --iglob --type --type-not --type-add --type-clear --color --colors --sort --sortr --pre --pre-glob \
            --ignore-file --path-separator --context-separator --field-match-separator --field-context-separator")
    }),
    (&["sed", "gsed"], Usage {
        operands_if: &[("-i --in-place", Operands::Each(Write))],
        script_unless: Some("-e --expression -f --file"),
        path_options: &[("-f --file", Read)],
        suffix_options: "-i",
        ..each(Read, "-e --expression -l --line-length")
    }),
    (&["awk", "gawk", "mawk"], Usage {
        script_unless: Some("-e --source -f --file"),
        style: Style::Leading,
        path_options: &[("-f --file", Read)],
        ..each(Read, "-e --source -F --field-separator -v --assign -i --include -l --load -W")
    }),
    (&["jq"], Usage {
        operands_if: &[("--args --jsonargs", Operands::Ignored)],
        script_unless: Some("-f --from-file"),
        two_value_options: "--arg --argjson --slurpfile --rawfile",
        ..each(Read, "--indent -L")
    }),
    (&["perl"], Usage {
        operands_if: &[("-i", Operands::Each(Write)), ("-n -p", Operands::Each(Read))],
        script_unless: Some("-e -E"),
        style: Style::Leading,
        suffix_options: "-i -M -m -F -C -d -D -x",
        ..row(Operands::Ignored, "-e -E -I")
    }),

    (&["ls"], Usage {
        defaults_to_cwd: DefaultsToCwd::Always,
        ..each(List, "-I --ignore --hide -w --width -T --sort --format --time --time-style --block-size")
    }),
    (&["tree"], Usage {
        defaults_to_cwd: DefaultsToCwd::Always,
        path_options: &[("-o", Write)],
        ..each(List, "-L -I -P -H -T --filelimit --sort --charset")
    }),
    (&["du"], Usage {
        defaults_to_cwd: DefaultsToCwd::Always,
        ..each(List, "-d --max-depth -B --block-size -t --threshold -X --exclude")
    }),
    (&["stat"], each(List, "-c --format --printf -f")),

    (&["tee"], Usage { keeps_content: "-a --append", ..each(Write, "") }),
    (&["touch"], Usage { keeps_content: ALWAYS, ..each(Write, "-d --date -r --reference -t") }),
    (&["truncate"], each(Write, "-s --size -r --reference")),
    (&["shred"], each(Write, "-n --iterations -s --size")),
    (&["mkfifo"], each(Write, "-m --mode")),
    (&["mkdir"], row(Operands::Folders, "-m --mode")),
    (&["rm"], Usage { recursive: "-r -R --recursive", ..each(Unlink, "") }),
    (&["rmdir", "unlink"], each(Unlink, "")),

    (&["chmod"], Usage {
        script_unless: Some("--reference -r -w -x -X -s -t"),
        recursive: "-R --recursive",
        ..each(Modes, "--reference")
    }),
    (&["chown", "chgrp"], Usage {
        script_unless: Some("--reference"),
        recursive: "-R --recursive",
        ..each(Modes, "--reference --from")
    }),
    (&["chattr"], Usage {
        script_unless: Some("-a -A -c -C -d -e -i -j -s -S -u"),
        recursive: "-R",
        ..each(Modes, "-v -p")
    }),
    (&["setfacl"], Usage {
        recursive: "-R --recursive",
        ..each(Modes, "-m --modify -M -x --remove -X --set --set-file --restore")
    }),

    (&["cp"], transfer(Transfer::Copy, "-r -R -a --recursive --archive", "-t --target-directory -S --suffix")),
    (&["mv"], transfer(Transfer::Move, ALWAYS, "-t --target-directory -S --suffix")),
    (&["ln"], Usage {
        operands_if: &[("-s --symbolic", Operands::Transfer(Transfer::SymbolicLink))],
        ..transfer(Transfer::HardLink, "", "-t --target-directory -S --suffix")
    }),
    (&["install"], Usage {
        operands_if: &[("-d --directory", Operands::Folders)],
        ..transfer(Transfer::Copy, "", "-t --target-directory -S --suffix -m --mode -o --owner -g --group")
    }),
    (&["scp"], transfer(Transfer::Remote, "-r", "-c -D -F -i -J -l -o -P -S -X")),
    (&["rsync"], Usage {
        operands_if: &[("-n --dry-run --list-only", Operands::Ignored)],
        ..transfer(Transfer::Remote, "-r -a --recursive --archive", "-e --rsh -f --filter -B -M -T --exclude --include \
            --exclude-from --include-from --files-from --rsync-path --temp-dir --partial-dir --backup-dir --suffix \
            --link-dest --copy-dest --compare-dest --log-file --password-file --chmod --chown --port --timeout \
            --bwlimit --max-size --min-size --max-delete --out-format --info --debug --modify-window")
    }),

    (&["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], Usage {
        operands_if: &[("-c --stdout -k --keep -l --list -t --test", Operands::Each(Read))],
        keeps_content: ALWAYS,
        ..each(Unlink, "-S --suffix -T --threads")
    }),
    (&["zip"], Usage {
        operands_if: &[("-x -i --exclude --include", Operands::FirstThen(Some(Write), None))],
        recursive: "-r",
        ..row(Operands::FirstThen(Some(Write), Some(Read)), "-b -n -P -s -t -Z")
    }),
    (&["unzip"], Usage { path_options: &[("-d", Write)], ..row(Operands::FirstThen(Some(Read), None), "-P") }),
    (&["curl"], options_only(Style::Mixed, &[("-o --output -D --dump-header", Write), ("-T --upload-file", Read)],
        "-A -b -c -C -d -e -E -F -H -K -m -P -Q -r -t -u -U -w -x -X -y -Y -z --data --data-raw --data-binary \
        --header")),
    (&["wget"], options_only(Style::Mixed, &[("-O --output-document -P --directory-prefix -o --output-file", Write)],
        "-a -A -B -D -e -i -I -l -n -Q -R -t -T -U -w -X")),

    (&["make", "gmake", "ninja"], options_only(Style::Mixed, &[("-C --directory", Run)], "-E -f -I -o -W -t -d")),
    (&["npm"], options_only(Style::Unclustered, &[("--prefix -C", Run)], "")),
    (&["pnpm"], options_only(Style::Leading, &[("-C --dir", Run)], "-F --filter")),
    (&["yarn", "bun"], options_only(Style::Leading, &[("--cwd", Run)], "")),
    (&["go", "cargo"], options_only(Style::Leading, &[("-C", Run)], "-Z --config --color")),
    (&["uv", "poetry"], options_only(Style::Leading, &[("-C --directory", Run)], "")),
];

/// A program that runs the command given after its own options.
pub struct Wrapper {
    pub value_options: OptionList,
    /// Options that name the command's working directory.
    pub chdir: OptionList,
    /// Options after which no command is run, or not one that can be followed.
    pub no_command: OptionList,
    /// Options that change the environment; `ALWAYS` if it needs none.
    pub changes_environment: OptionList,
    /// Operands before the command, such as a duration.
    pub own_operands: usize,
}

const fn wrapper(value_options: OptionList) -> Wrapper {
    Wrapper { value_options, chdir: "", no_command: "", changes_environment: "", own_operands: 0 }
}

pub fn find_wrapper(name: &str) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|(names, _)| names.contains(&name)).map(|(_, wrapper)| wrapper)
}

#[rustfmt::skip]
static WRAPPERS: &[(&[&str], Wrapper)] = &[
    (&["sudo", "doas"], Wrapper {
        chdir: "-D --chdir",
        no_command: "-l --list -e --edit -v --validate -i --login -R --chroot",
        changes_environment: ALWAYS,
        ..wrapper("-D --chdir -u --user -g --group -C -h --host -p --prompt -r -t -T -U")
    }),
    (&["env"], Wrapper {
        chdir: "-C --chdir",
        no_command: "-S --split-string",
        changes_environment: "-i --ignore-environment -u --unset",
        ..wrapper("-C --chdir -u --unset -a --argv0")
    }),
    (&["command", "builtin"], Wrapper { no_command: "-v -V", ..wrapper("") }),
    (&["exec"], wrapper("-a")),
    (&["nohup", "setsid"], wrapper("")),
    (&["time"], wrapper("-f --format -o --output")),
    (&["timeout", "gtimeout"], Wrapper { own_operands: 1, ..wrapper("-s --signal -k --kill-after") }),
    (&["nice", "ionice"], wrapper("-n --adjustment -c --class")),
    (&["stdbuf"], wrapper("-i -o -e")),
    (&["xargs"], wrapper("-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s --max-chars")),
];

pub const TAR_VALUES: OptionList = "-f --file -C --directory -T --files-from -X --exclude-from --exclude -b -g -H -I \
    -K -L -N -V --format --owner --group --mode --mtime --newer --newer-mtime --sort --strip-components --transform \
    --xform --use-compress-program --listed-incremental --to-command --warning --label";
