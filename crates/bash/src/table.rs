//! What well-known programs do with their arguments.
//!
//! A row must list every option that takes a separate value, or that value would pass for an operand.

use crate::How::{self, List, Modes, Print, Read, Run, Unlink, Write};
use crate::options::{Names, Style, Takes, lists};

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    Ignored,
    Each(How),
    /// Folders to make.
    Folders,
    /// The first is used one way, the others another.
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

/// When the working directory stands in for missing operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Here {
    Never,
    Always,
    IfRecursive,
    UnlessPiped,
}

pub struct Program {
    pub operands: Operands,
    /// Options that change what the operands are. The first that is present counts.
    pub instead: &'static [(Names, Operands)],
    /// The first operand is a pattern, script or mode, unless one of these options gives that.
    pub script_unless: Option<Names>,
    /// Options that make it reach below its operands; `ALWAYS` if it needs none.
    pub recursive: Names,
    /// Options with which what its operands hold is not lost; `ALWAYS` if it never is.
    pub keeps: Names,
    pub here: Here,
    pub style: Style,
    /// Options whose value is a path.
    pub paths: &'static [(Names, How)],
    /// Options whose value is not a path, or not one to report.
    pub values: Names,
    pub suffixes: Names,
    pub pairs: Names,
}

pub const ALWAYS: Names = "always";
pub const TARGET_FOLDER: Names = "-t --target-directory";

impl Program {
    pub fn takes(&self, option: &str) -> Takes {
        if lists(self.values, option) || self.paths.iter().any(|(names, _)| lists(names, option)) {
            Takes::Value
        } else if lists(self.suffixes, option) {
            Takes::Suffix
        } else if lists(self.pairs, option) {
            Takes::TwoValues
        } else {
            Takes::Nothing
        }
    }
}

const fn row(operands: Operands, values: Names) -> Program {
    Program {
        operands,
        values,
        instead: &[],
        script_unless: None,
        recursive: "",
        keeps: "",
        here: Here::Never,
        style: Style::Mixed,
        paths: &[],
        suffixes: "",
        pairs: "",
    }
}

const fn each(how: How, values: Names) -> Program {
    row(Operands::Each(how), values)
}

const fn transfer(transfer: Transfer, recursive: Names, values: Names) -> Program {
    Program { recursive, ..row(Operands::Transfer(transfer), values) }
}

/// A program of which only some options are known.
const fn only(style: Style, paths: &'static [(Names, How)], values: Names) -> Program {
    Program { style, paths, ..row(Operands::Ignored, values) }
}

const IN_THEN_OUT: Operands = Operands::FirstThen(Some(Read), Some(Write));

pub fn find(name: &str) -> Option<&'static Program> {
    PROGRAMS.iter().find(|(names, _)| names.contains(&name)).map(|(_, program)| program)
}

#[rustfmt::skip]
static PROGRAMS: &[(&[&str], Program)] = &[
    (&["cat"], each(Print, "")),
    (&["nl"], each(Print, "-b -d -f -h -i -l -n -s -v -w --body-numbering --number-format --number-separator \
        --number-width")),
    (&["bat", "batcat"], Program {
        instead: &[("-r --line-range -d --diff", Operands::Each(Read))],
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
    (&["base64"], Program { paths: &[("-o", Write)], ..each(Read, "-w --wrap -b") }),
    (&["sort"], Program {
        paths: &[("-o --output", Write)],
        ..each(Read, "-k --key -t --field-separator -S --buffer-size -T --temporary-directory --parallel --sort")
    }),
    (&["uniq"], row(IN_THEN_OUT, "-f --skip-fields -s --skip-chars -w --check-chars")),
    (&["diff"], Program {
        recursive: "-r --recursive",
        ..each(Read, "-C -U -W --width -x --exclude -X --exclude-from -I --ignore-matching-lines -L --label -F -S -D")
    }),
    (&["grep", "egrep", "fgrep"], Program {
        script_unless: Some("-e --regexp -f --file"),
        recursive: "-r -R --recursive --dereference-recursive",
        here: Here::IfRecursive,
        paths: &[("-f --file", Read)],
        ..each(Read, "-e --regexp -A -B -C -m -d -D --after-context --before-context --context --max-count --include \
            --exclude --exclude-dir --exclude-from --label --directories --devices --binary-files --group-separator")
    }),
    (&["rg"], Program {
        instead: &[("--files", Operands::Each(List)), ("--type-list", Operands::Ignored)],
        script_unless: Some("-e --regexp -f --file --files"),
        recursive: ALWAYS,
        here: Here::UnlessPiped,
        paths: &[("-f --file", Read)],
        ..each(Read, "-e --regexp -A -B -C -m -M -d -E -j -r -g -t -T --after-context --before-context --context \
            --max-count --max-columns --max-depth --max-filesize --encoding --engine --threads --replace --glob \
            --iglob --type --type-not --type-add --type-clear --color --colors --sort --sortr --pre --pre-glob \
            --ignore-file --path-separator --context-separator --field-match-separator --field-context-separator")
    }),
    (&["sed", "gsed"], Program {
        instead: &[("-i --in-place", Operands::Each(Write))],
        script_unless: Some("-e --expression -f --file"),
        paths: &[("-f --file", Read)],
        suffixes: "-i",
        ..each(Read, "-e --expression -l --line-length")
    }),
    (&["awk", "gawk", "mawk"], Program {
        script_unless: Some("-e --source -f --file"),
        style: Style::Leading,
        paths: &[("-f --file", Read)],
        ..each(Read, "-e --source -F --field-separator -v --assign -i --include -l --load -W")
    }),
    (&["jq"], Program {
        instead: &[("--args --jsonargs", Operands::Ignored)],
        script_unless: Some("-f --from-file"),
        pairs: "--arg --argjson --slurpfile --rawfile",
        ..each(Read, "--indent -L")
    }),
    (&["perl"], Program {
        instead: &[("-i", Operands::Each(Write)), ("-n -p", Operands::Each(Read))],
        script_unless: Some("-e -E"),
        style: Style::Leading,
        suffixes: "-i -M -m -F -C -d -D -x",
        ..row(Operands::Ignored, "-e -E -I")
    }),

    (&["ls"], Program {
        here: Here::Always,
        ..each(List, "-I --ignore --hide -w --width -T --sort --format --time --time-style --block-size")
    }),
    (&["tree"], Program {
        here: Here::Always,
        paths: &[("-o", Write)],
        ..each(List, "-L -I -P -H -T --filelimit --sort --charset")
    }),
    (&["du"], Program {
        here: Here::Always,
        ..each(List, "-d --max-depth -B --block-size -t --threshold -X --exclude")
    }),
    (&["stat"], each(List, "-c --format --printf -f")),

    (&["tee"], Program { keeps: "-a --append", ..each(Write, "") }),
    (&["touch"], Program { keeps: ALWAYS, ..each(Write, "-d --date -r --reference -t") }),
    (&["truncate"], each(Write, "-s --size -r --reference")),
    (&["shred"], each(Write, "-n --iterations -s --size")),
    (&["mkfifo"], each(Write, "-m --mode")),
    (&["mkdir"], row(Operands::Folders, "-m --mode")),
    (&["rm"], Program { recursive: "-r -R --recursive", ..each(Unlink, "") }),
    (&["rmdir", "unlink"], each(Unlink, "")),

    (&["chmod"], Program {
        script_unless: Some("--reference -r -w -x -X -s -t"),
        recursive: "-R --recursive",
        ..each(Modes, "--reference")
    }),
    (&["chown", "chgrp"], Program {
        script_unless: Some("--reference"),
        recursive: "-R --recursive",
        ..each(Modes, "--reference --from")
    }),
    (&["chattr"], Program {
        script_unless: Some("-a -A -c -C -d -e -i -j -s -S -u"),
        recursive: "-R",
        ..each(Modes, "-v -p")
    }),
    (&["setfacl"], Program {
        recursive: "-R --recursive",
        ..each(Modes, "-m --modify -M -x --remove -X --set --set-file --restore")
    }),

    (&["cp"], transfer(Transfer::Copy, "-r -R -a --recursive --archive", "-t --target-directory -S --suffix")),
    (&["mv"], transfer(Transfer::Move, ALWAYS, "-t --target-directory -S --suffix")),
    (&["ln"], Program {
        instead: &[("-s --symbolic", Operands::Transfer(Transfer::SymbolicLink))],
        ..transfer(Transfer::HardLink, "", "-t --target-directory -S --suffix")
    }),
    (&["install"], Program {
        instead: &[("-d --directory", Operands::Folders)],
        ..transfer(Transfer::Copy, "", "-t --target-directory -S --suffix -m --mode -o --owner -g --group")
    }),
    (&["scp"], transfer(Transfer::Remote, "-r", "-c -D -F -i -J -l -o -P -S -X")),
    (&["rsync"], Program {
        instead: &[("-n --dry-run --list-only", Operands::Ignored)],
        ..transfer(Transfer::Remote, "-r -a --recursive --archive", "-e --rsh -f --filter -B -M -T --exclude --include \
            --exclude-from --include-from --files-from --rsync-path --temp-dir --partial-dir --backup-dir --suffix \
            --link-dest --copy-dest --compare-dest --log-file --password-file --chmod --chown --port --timeout \
            --bwlimit --max-size --min-size --max-delete --out-format --info --debug --modify-window")
    }),

    (&["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], Program {
        instead: &[("-c --stdout -k --keep -l --list -t --test", Operands::Each(Read))],
        keeps: ALWAYS,
        ..each(Unlink, "-S --suffix -T --threads")
    }),
    (&["zip"], Program {
        instead: &[("-x -i --exclude --include", Operands::FirstThen(Some(Write), None))],
        recursive: "-r",
        ..row(Operands::FirstThen(Some(Write), Some(Read)), "-b -n -P -s -t -Z")
    }),
    (&["unzip"], Program { paths: &[("-d", Write)], ..row(Operands::FirstThen(Some(Read), None), "-P") }),
    (&["curl"], only(Style::Mixed, &[("-o --output -D --dump-header", Write), ("-T --upload-file", Read)],
        "-A -b -c -C -d -e -E -F -H -K -m -P -Q -r -t -u -U -w -x -X -y -Y -z --data --data-raw --data-binary --header")),
    (&["wget"], only(Style::Mixed, &[("-O --output-document -P --directory-prefix -o --output-file", Write)],
        "-a -A -B -D -e -i -I -l -n -Q -R -t -T -U -w -X")),

    (&["make", "gmake", "ninja"], only(Style::Mixed, &[("-C --directory", Run)], "-E -f -I -o -W -t -d")),
    (&["npm"], only(Style::Unclustered, &[("--prefix -C", Run)], "")),
    (&["pnpm"], only(Style::Leading, &[("-C --dir", Run)], "-F --filter")),
    (&["yarn", "bun"], only(Style::Leading, &[("--cwd", Run)], "")),
    (&["go", "cargo"], only(Style::Leading, &[("-C", Run)], "-Z --config --color")),
    (&["uv", "poetry"], only(Style::Leading, &[("-C --directory", Run)], "")),
];

/// A program that runs the command given after its own options.
pub struct Wrapper {
    pub values: Names,
    /// Options that name the command's working directory.
    pub folder: Names,
    /// Options after which no command is run, or not one that can be followed.
    pub stops: Names,
    /// Options that change the environment; `ALWAYS` if it needs none.
    pub resets: Names,
    /// Operands before the command, such as a duration.
    pub skips: usize,
}

const fn wrapper(values: Names) -> Wrapper {
    Wrapper { values, folder: "", stops: "", resets: "", skips: 0 }
}

pub fn find_wrapper(name: &str) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|(names, _)| names.contains(&name)).map(|(_, wrapper)| wrapper)
}

#[rustfmt::skip]
static WRAPPERS: &[(&[&str], Wrapper)] = &[
    (&["sudo", "doas"], Wrapper {
        folder: "-D --chdir",
        stops: "-l --list -e --edit -v --validate -i --login -R --chroot",
        resets: ALWAYS,
        ..wrapper("-D --chdir -u --user -g --group -C -h --host -p --prompt -r -t -T -U")
    }),
    (&["env"], Wrapper {
        folder: "-C --chdir",
        stops: "-S --split-string",
        resets: "-i --ignore-environment -u --unset",
        ..wrapper("-C --chdir -u --unset -a --argv0")
    }),
    (&["command", "builtin"], Wrapper { stops: "-v -V", ..wrapper("") }),
    (&["exec"], wrapper("-a")),
    (&["nohup", "setsid"], wrapper("")),
    (&["time"], wrapper("-f --format -o --output")),
    (&["timeout", "gtimeout"], Wrapper { skips: 1, ..wrapper("-s --signal -k --kill-after") }),
    (&["nice", "ionice"], wrapper("-n --adjustment -c --class")),
    (&["stdbuf"], wrapper("-i -o -e")),
    (&["xargs"], wrapper("-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s --max-chars")),
];

pub const TAR_VALUES: Names = "-f --file -C --directory -T --files-from -X --exclude-from --exclude -b -g -H -I -K -L \
    -N -V --format --owner --group --mode --mtime --newer --newer-mtime --sort --strip-components --transform --xform \
    --use-compress-program --listed-incremental --to-command --warning --label";
