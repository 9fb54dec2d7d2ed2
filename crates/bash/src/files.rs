//! Turns a file command's arguments into touches, by its `Usage`.

use std::path::{Path, PathBuf};

use crate::expand::{Arg, ArgKind};
use crate::findings::SYSCALL_COST;
use crate::options::{self, ParsedArgs, Style, Takes, is_listed};
use crate::shell::MaybeFolder;
use crate::usage::{ALWAYS, DefaultsToCwd, Operands, TAR_VALUES, TARGET_FOLDER, Transfer, Usage};
use crate::walk::{Input, Walker};
use crate::{How, glob};

/// Linux's `PATH_MAX`.
const MAX_PATH: usize = 4096;

/// The absolute path for `text`, unless it is relative to an unknown folder.
pub fn absolute(text: &str, cwd: &MaybeFolder) -> Option<PathBuf> {
    let path = match (text, cwd) {
        ("", _) => return None,
        (".", Some(cwd)) => cwd.to_path_buf(),
        (_, Some(cwd)) => cwd.join(text.strip_prefix("./").filter(|rest| !rest.starts_with('/')).unwrap_or(text)),
        (_, None) => Some(Path::new(text)).filter(|path| path.is_absolute())?.into(),
    };
    (path.as_os_str().len() <= MAX_PATH).then_some(path)
}

/// `host:path` or a URL.
pub fn is_remote(text: &str) -> bool {
    !Path::new(text).is_absolute() && text.split('/').next().is_some_and(|first| first.contains(':'))
}

impl Walker<'_> {
    /// Replaces globs by their matches. As in bash, one without a match stands for itself.
    pub fn match_globs(&mut self, args: Vec<Arg>, cwd: &MaybeFolder) -> Vec<Arg> {
        let mut matched = Vec::with_capacity(args.len());
        for arg in args {
            let ArgKind::Glob(pattern) = &arg.kind else {
                matched.push(arg);
                continue;
            };
            let base = cwd.as_deref().or(Path::new(pattern).is_absolute().then_some(Path::new("/")));
            match base.map(|base| (base, glob::expand(pattern, base, &mut self.found))) {
                Some((_, Some(paths))) if paths.is_empty() => matched.push(Arg::new(arg.text)),
                Some((_, Some(paths))) => matched.extend(paths.into_iter().map(Arg::new)),
                Some((base, None)) => {
                    self.found.touch(base.join(glob::literal_folder(pattern)), How::List, false);
                    matched.push(Arg::UNKNOWN_COUNT);
                }
                None => matched.push(Arg::UNKNOWN_COUNT),
            }
        }
        matched
    }

    /// The one path that `arg` names, if the text tells it.
    pub fn single_path(&mut self, arg: &Arg, cwd: &MaybeFolder) -> Option<String> {
        let [only] = <[Arg; 1]>::try_from(self.match_globs(vec![arg.clone()], cwd)).ok()?;
        (only.kind == ArgKind::Plain).then_some(only.text)
    }

    pub fn touch(&mut self, arg: &Arg, cwd: &MaybeFolder, how: How, recursive: bool) {
        if how.changes() && arg.plain().and_then(|text| absolute(text, cwd)).is_none() {
            self.found.set_may_write();
        }
        let (how, recursive) = match (&arg.kind, how) {
            (ArgKind::Unknown | ArgKind::UnknownCount, _) => return,
            (ArgKind::Glob(_), _) => {
                let matches = self.match_globs(vec![arg.clone()], cwd);
                return matches.iter().for_each(|arg| self.touch(arg, cwd, how, recursive));
            }
            (_, How::List) => (how, false),
            (ArgKind::FoundBelow, How::Print) => (How::Read, true),
            // Only some files below are hit, so this does not count as wiping the folder.
            (ArgKind::FoundBelow, _) => {
                return self.keeping_content(|walker| walker.touch(&Arg::new(&*arg.text), cwd, how, true));
            }
            (_, How::Print) if self.streams.output_diverted => (How::Read, recursive),
            _ => (how, recursive),
        };
        // Nearly everywhere, `-` is a standard stream.
        if let Some(path) = absolute(&arg.text, cwd).filter(|_| arg.text != "-") {
            self.found.touch(path, how, recursive);
        }
    }

    /// Notes that a program runs in this folder, as with `git -C`, and returns the folder.
    pub fn run_in(&mut self, arg: &Arg, cwd: &MaybeFolder) -> MaybeFolder {
        if arg.is("") {
            return cwd.clone();
        }
        let path = absolute(&self.single_path(arg, cwd)?, cwd)?;
        self.found.touch(path.clone(), How::Run, false);
        Some(path.into())
    }

    pub fn file_command(&mut self, usage: &Usage, args: &[Arg], cwd: &MaybeFolder) {
        let parsed = options::parse(args, usage.style, |option| usage.takes(option));
        if parsed.has("--help --version") {
            return;
        }
        self.option_paths(usage, &parsed, cwd);
        let mut operands = &parsed.operands[..];
        if usage.script_unless.is_some_and(|names| !parsed.has(names)) {
            // An unquoted unknown may expand to options alone, so the script may be the next operand.
            let Some(script) = operands.iter().position(|arg| arg.kind != ArgKind::UnknownCount) else { return };
            operands = &operands[script + 1..];
            if operands.is_empty() && script > 0 {
                return;
            }
        }
        let recursive = usage.recursive == ALWAYS || parsed.has(usage.recursive);
        let uses_cwd = match usage.defaults_to_cwd {
            DefaultsToCwd::Never => false,
            DefaultsToCwd::Always => true,
            DefaultsToCwd::IfRecursive => recursive,
            DefaultsToCwd::UnlessPiped => self.streams.input == Input::Inherited,
        };
        let dot = (operands.is_empty() && uses_cwd).then(|| Arg::new("."));
        let all = operands.iter().copied().chain(&dot);
        match usage.operands_if.iter().find(|(names, _)| parsed.has(names)).map_or(usage.operands, |row| row.1) {
            Operands::Ignored => {}
            Operands::Each(how) if usage.keeps_content == ALWAYS || parsed.has(usage.keeps_content) => {
                self.keeping_content(|walker| all.for_each(|arg| walker.touch(arg, cwd, how, recursive)));
            }
            Operands::Each(how) => all.for_each(|arg| self.touch(arg, cwd, how, recursive)),
            Operands::Folders => all.for_each(|arg| self.make_folder(arg, cwd)),
            Operands::FirstThen(first, others) => {
                for (index, arg) in all.enumerate().take_while(|(_, arg)| arg.kind != ArgKind::UnknownCount) {
                    let how = if index == 0 { first } else { others };
                    // After a glob the positions are not certain, so nothing is taken to be written.
                    if let Some(how) = how.filter(|how| *how != How::Write || operands[0].kind == ArgKind::Plain) {
                        self.touch(arg, cwd, how, recursive && index > 0);
                    }
                }
            }
            Operands::Transfer(transfer) => self.transfer(transfer, &parsed, cwd, recursive),
        }
    }

    fn option_paths(&mut self, usage: &Usage, parsed: &ParsedArgs, cwd: &MaybeFolder) {
        // With `--output-dir`, curl's `-o` is not relative to the working directory.
        let mut cwd = if parsed.has("--output-dir") { None } else { cwd.clone() };
        for (name, value) in &parsed.options {
            match (value, usage.path_options.iter().find(|(names, _)| is_listed(names, name))) {
                (Some(value), Some((_, How::Run))) => cwd = self.run_in(value, &cwd),
                (Some(value), Some((_, how))) => self.touch(value, &cwd, *how, false),
                _ => {}
            }
        }
    }

    pub fn make_folder(&mut self, arg: &Arg, cwd: &MaybeFolder) {
        let Some(path) = arg.plain().and_then(|text| absolute(text, cwd)) else { return };
        self.found.spend(SYSCALL_COST);
        // `mkdir -p` of a folder that is there changes nothing.
        let how = if path.is_dir() { How::List } else { How::Write };
        self.found.add_new_folder(&path);
        self.found.touch(path, how, false);
    }

    fn transfer(&mut self, transfer: Transfer, parsed: &ParsedArgs, cwd: &MaybeFolder, recursive: bool) {
        let is_link = matches!(transfer, Transfer::HardLink | Transfer::SymbolicLink);
        let (dot, folder) = (Arg::new("."), parsed.values(TARGET_FOLDER).last());
        let (sources, target) = match (folder, &parsed.operands[..]) {
            (Some(folder), sources) => (sources, folder),
            (None, sources @ [_]) if is_link => (sources, &dot),
            (None, [sources @ .., target]) if !sources.is_empty() => (sources, *target),
            _ => return,
        };
        let local =
            |arg: &Arg| if transfer == Transfer::Remote && is_remote(&arg.text) { Arg::UNKNOWN } else { arg.clone() };
        let sources = self.match_globs(sources.iter().map(|source| local(source)).collect(), cwd);
        let target = self.single_path(&local(target), cwd).and_then(|text| absolute(&text, cwd));
        let into = target.as_ref().is_some_and(|target| {
            let replaces = transfer != Transfer::Remote && parsed.has("-T --no-target-directory")
                || is_link && parsed.has("-n -h --no-dereference") && target.is_symlink();
            let slash = target.as_os_str().as_encoded_bytes().ends_with(b"/");
            !replaces && (folder.is_some() || slash || self.found.is_folder(target))
        });
        for source in &sources {
            match transfer {
                Transfer::SymbolicLink => {}
                Transfer::Move => self.keeping_content(|walker| walker.touch(source, cwd, How::Unlink, recursive)),
                _ => self.touch(source, cwd, How::Read, recursive),
            }
            match &target {
                Some(target) if parsed.has("--no-clobber --backup") || !is_link && parsed.has("-n") => {
                    self.keeping_content(|walker| walker.touch_destination(transfer, source, target, into));
                }
                Some(target) => self.touch_destination(transfer, source, target, into),
                None => {}
            }
        }
    }

    /// Notes the entry that a source becomes, at `target` or in it.
    fn touch_destination(&mut self, transfer: Transfer, source: &Arg, target: &Path, into: bool) {
        // `folder/.`, and for rsync `folder/`, stand for the folder's content.
        let content = source.text.ends_with("/.") || transfer == Transfer::Remote && source.text.ends_with('/');
        let name = source.plain().filter(|_| !content).and_then(|text| Path::new(text).file_name());
        let path = match (into, name) {
            (true, Some(name)) => target.join(name),
            (true, None) => return self.found.touch(target.into(), How::Write, false),
            (false, _) => target.into(),
        };
        let replaces_entry = match transfer {
            Transfer::HardLink | Transfer::SymbolicLink => true,
            Transfer::Move => path.is_symlink(),
            Transfer::Copy | Transfer::Remote => false,
        };
        self.found.touch(path, if replaces_entry { How::Unlink } else { How::Write }, false);
    }

    pub fn dd(&mut self, args: &[Arg], cwd: &MaybeFolder) {
        for arg in args {
            match arg.text.get(..3) {
                Some("if=") => self.touch(&arg.after(3), cwd, How::Read, false),
                Some("of=") => self.touch(&arg.after(3), cwd, How::Write, false),
                _ => {}
            }
        }
    }

    pub fn tar(&mut self, args: &[Arg], cwd: &MaybeFolder) {
        let args = with_dashes(args);
        let parsed = options::parse(&args, Style::Mixed, Takes::value_if(TAR_VALUES));
        let packs = parsed.has("-c --create -r --append -u --update");
        for archive in parsed.values("-f --file").filter(|archive| !is_remote(&archive.text)) {
            self.touch(archive, cwd, if packs { How::Write } else { How::Read }, false);
        }
        let folders: Vec<_> = parsed.values("-C --directory").collect();
        let base = match folders[..] {
            [] => cwd.clone(),
            [folder] => self.single_path(folder, cwd).and_then(|text| absolute(&text, cwd)).map(Into::into),
            // Each applies to the operands after it, and their order is not kept.
            _ => None,
        };
        if packs {
            parsed.operands.iter().for_each(|member| self.touch(member, &base, How::Read, true));
        } else if parsed.has("-x --extract --get") && !parsed.has("-O --to-stdout") {
            self.touch(&Arg::new("."), &base, How::Write, false);
        }
    }
}

/// Respells tar's old style, `czf archive`, as `-c -z -f archive`.
fn with_dashes(args: &[Arg]) -> Vec<Arg> {
    let is_old = |text: &&str| !text.starts_with('-') && text.len() < 16;
    let Some(letters) = args.first().and_then(Arg::plain).filter(is_old) else { return args.to_vec() };
    let (mut respelt, mut rest) = (Vec::new(), args[1..].iter().cloned());
    for letter in letters.chars() {
        respelt.push(Arg::new(format!("-{letter}")));
        if is_listed(TAR_VALUES, &letter.to_string()) {
            respelt.extend(rest.next());
        }
    }
    respelt.extend(rest);
    respelt
}
