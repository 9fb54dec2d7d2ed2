//! Finds out what a simple command runs: a function, a builtin, a program, or another command through a wrapper.

use std::mem::{replace, take};
use std::rc::Rc;

use crate::How;
use crate::expand::{Arg, ArgKind};
use crate::findings::STEP_COST;
use crate::options::{self, ParsedArgs, Style, Takes, is_listed};
use crate::shell::{Function, Outcome, Shell, Value};
use crate::syntax::{Part, Redirect, Word, bare, is_assignment, leading_name};
use crate::usage::{self, ALWAYS, Wrapper};
use crate::walk::{FunctionCall, Input, Walker};

const MAX_CALL_DEPTH: usize = 16;
const MAX_ARGUMENTS: usize = 64;
/// What these start outlives the command.
const DETACHING: [&str; 4] = ["setsid", "tmux", "screen", "pm2"];

/// Whether `words` are the program `name` without arguments.
pub fn is_bare_command(words: &[Word], name: &str) -> bool {
    matches!(words, [word] if bare(word) == Some(name))
}

impl Walker<'_> {
    pub fn simple(&mut self, words: &[Word], redirects: &[Redirect], mut shell: Shell) -> Outcome {
        let (assignments, words) = words.split_at(words.iter().take_while(|word| is_assignment(word)).count());
        let args = self.command_line(words, &mut shell);
        let redirected = self.redirect(redirects, &mut shell);
        let mut shadowed = Vec::new();
        for word in assignments {
            let assignment = self.expand_unsplit(word, &mut shell);
            let name = leading_name(&assignment.text);
            let before = shell.assigned(name).cloned();
            self.assign(&assignment, &mut shell);
            if !args.is_empty() {
                shell.export(name);
                shadowed.push((name.to_owned(), before));
            }
        }
        match &args[..] {
            [] if assignments.iter().flatten().all(|part| matches!(part, Part::Bare(_) | Part::Quoted(_))) => {
                return Outcome::ok(shell);
            }
            [only] if only.is("exec") => {
                self.streams = redirected;
                return Outcome::ok(shell);
            }
            _ => {}
        }
        let streams = (!redirects.is_empty()).then(|| replace(&mut self.streams, redirected));
        let mut outcome = match args.first().and_then(Arg::plain).and_then(|name| shell.functions.get(name)) {
            Some(function) => self.call(function.clone(), &args[1..], shell),
            None => self.command(&args, shell),
        };
        self.streams = streams.unwrap_or_else(|| take(&mut self.streams));
        for shell in outcome.shells() {
            shadowed.iter().rev().for_each(|(name, before)| shell.restore(name, before.clone()));
        }
        outcome
    }

    fn command_line(&mut self, words: &[Word], shell: &mut Shell) -> Vec<Arg> {
        if !words.first().and_then(|word| bare(word)).is_some_and(crate::builtins::is_declaration) {
            return self.expand(words, shell);
        }
        let mut args = Vec::new();
        for word in words {
            if is_assignment(word) {
                args.push(self.expand_unsplit(word, shell));
            } else {
                args.extend(self.expand(std::slice::from_ref(word), shell));
            }
        }
        args
    }

    fn call(&mut self, Function(body): Function, args: &[Arg], mut shell: Shell) -> Outcome {
        let affordable = self.calls.len() < MAX_CALL_DEPTH && !self.found.over_budget();
        let Some(body) = body.filter(|body| affordable && !self.calls.iter().any(|call| Rc::ptr_eq(&call.body, body)))
        else {
            self.found.set_may_write();
            shell.forget_everything();
            return Outcome::any(shell);
        };
        let arguments = self.positional(args, &shell);
        let outer = (replace(&mut shell.arguments, arguments), take(&mut self.loops));
        self.calls.push(FunctionCall { body: body.clone(), returned: None, shadowed: Vec::new() });
        let outcome = self.nested(|walker| walker.run(&body, shell));
        self.loops = outer.1;
        let Some(call) = self.calls.pop() else { return outcome };
        let mut outcome = outcome.or(Outcome::any(call.returned));
        for shell in outcome.shells() {
            shell.arguments.clone_from(&outer.0);
            call.shadowed.iter().rev().for_each(|(name, before)| shell.restore(name, before.clone()));
        }
        outcome
    }

    fn positional(&mut self, args: &[Arg], shell: &Shell) -> Option<Rc<[Value]>> {
        let args = self.match_globs(args.to_vec(), &shell.cwd);
        let counted = args.len() <= MAX_ARGUMENTS
            && args.iter().all(|arg| !matches!(arg.kind, ArgKind::UnknownCount | ArgKind::FoundBelow));
        counted.then(|| args.iter().map(Arg::value).collect())
    }

    /// Runs a builtin or a program.
    fn command(&mut self, args: &[Arg], shell: Shell) -> Outcome {
        let Some((path, args)) = args.split_first().and_then(|(first, args)| Some((first.plain()?, args))) else {
            if !args.is_empty() {
                self.found.set_may_write();
            }
            return Outcome::any(shell);
        };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.found.add_program(name);
        let is_system_program = name == path || folder.starts_with('/') && folder.ends_with("bin");
        if !is_system_program || !crate::read_only::is_read_only(name, args) {
            self.found.set_may_write();
        }
        if DETACHING.contains(&name) {
            self.found.add_job_since(self.found.mark());
        }
        if name == path {
            if let Some(outcome) = self.builtin(name, args, &shell) {
                return outcome;
            }
        } else if !is_system_program {
            // A project's own `./install` is not the system's.
            return Outcome::any(shell);
        }
        match name {
            "git" => self.git(args, &shell),
            "find" => self.find(args, &shell),
            "tar" | "gtar" | "bsdtar" => self.tar(args, &shell.cwd),
            "dd" => self.dd(args, &shell.cwd),
            "sh" | "bash" | "dash" | "ksh" | "zsh" => self.child_shell(args, &shell),
            _ => {
                if let Some(usage) = usage::find(name) {
                    self.file_command(usage, args, &shell.cwd);
                } else if let Some(wrapper) = usage::find_wrapper(name) {
                    return self.nested(|walker| walker.wrapped(name, wrapper, args, shell));
                }
            }
        }
        Outcome::any(shell)
    }

    /// Runs the command given to a wrapper or to `find -exec`. These cannot run builtins such as `cd`.
    fn spawn(&mut self, args: &[Arg], shell: Shell) {
        self.found.spend(args.iter().map(|arg| STEP_COST / 4 + arg.text.len()).sum());
        match args.first().and_then(Arg::plain) {
            Some(name @ ("cd" | "pushd" | "source" | "." | "eval")) => self.found.add_program(name),
            _ if self.found.must_give_up() => {}
            _ => self.in_subprocess(|walker| walker.command(args, shell)),
        }
    }

    fn wrapped(&mut self, name: &str, wrapper: &Wrapper, args: &[Arg], shell: Shell) -> Outcome {
        let takes = |option: &str| match option {
            "i" | "l" | "e" if name == "xargs" => Takes::Suffix,
            _ => Takes::value_if(wrapper.value_options)(option),
        };
        let parsed = options::parse(args, Style::Leading, takes);
        let Some(mut command) =
            parsed.rest(args).get(wrapper.own_operands..).filter(|_| !parsed.has(wrapper.no_command))
        else {
            return Outcome::any(shell);
        };
        if matches!(name, "command" | "builtin") {
            return self.command(command, shell);
        }
        let mut inner = shell.clone();
        if wrapper.changes_environment == ALWAYS || parsed.has(wrapper.changes_environment) {
            inner.forget_variables();
            inner.set("HOME", Value::Unknown);
        }
        if let Some(folder) = parsed.values(wrapper.chdir).last() {
            inner.cwd = self.run_in(folder, &shell.cwd);
        }
        while let Some((first, rest)) = command.split_first().filter(|(first, _)| first.text.contains('=')) {
            self.assign(first, &mut inner);
            inner.export(leading_name(&first.text));
            command = rest;
        }
        match name {
            "xargs" => self.spawn(&xargs_command(command, &parsed), inner),
            _ => self.spawn(command, inner),
        }
        if name == "exec" { Outcome::default() } else { Outcome::any(shell) }
    }

    fn child_shell(&mut self, args: &[Arg], shell: &Shell) {
        let parsed = options::parse(args, Style::Leading, Takes::value_if("-o -O --rcfile --init-file"));
        let (text, arguments) = match (parsed.rest(args), &self.streams.input) {
            _ if parsed.has("-n --version --help") => return,
            ([text, rest @ ..], _) if parsed.has("-c") => (text.plain().map(Rc::from), rest.get(1..).unwrap_or(&[])),
            ([script, ..], _) if !parsed.has("-s") && !script.is("-") => {
                return self.touch(script, &shell.cwd, How::Read, false);
            }
            (arguments, Input::Text(text)) => (Some(text.clone()), arguments),
            _ => return,
        };
        let Some(text) = text else { return };
        let mut child = shell.child();
        child.arguments = self.positional(arguments, shell);
        self.in_subprocess(|walker| {
            if !parsed.has("-c") {
                walker.streams.input = Input::Unknown;
            }
            walker.run_text(&text, child)
        });
    }

    fn find(&mut self, args: &[Arg], shell: &Shell) {
        let args =
            &args[args.iter().take_while(|arg| matches!(arg.plain(), Some("-H" | "-L" | "-P" | "-E"))).count()..];
        let is_root = |arg: &&Arg| !arg.text.starts_with('-') && !arg.is("(") && !arg.is("!");
        let (roots, mut rest) = args.split_at(args.iter().take_while(is_root).count());
        let roots = if roots.is_empty() { vec![Arg::new(".")] } else { self.match_globs(roots.to_vec(), &shell.cwd) };
        roots.iter().for_each(|root| self.touch(root, &shell.cwd, How::List, false));
        while let Some((primary, after)) = rest.split_first().filter(|_| !self.found.must_give_up()) {
            rest = after;
            self.found.spend(roots.len());
            match primary.plain().unwrap_or_default() {
                // Only some files below are hit, so this does not count as wiping the folder.
                "-delete" => self.keeping_content(|walker| {
                    roots.iter().for_each(|root| walker.touch(root, &shell.cwd, How::Unlink, true))
                }),
                action @ ("-exec" | "-ok" | "-execdir" | "-okdir") => {
                    let command;
                    (command, rest) = rest.split_at(rest.iter().take_while(|arg| !arg.is(";") && !arg.is("+")).count());
                    let command = self.find_exec_command(command, &roots, shell);
                    let mut inner = shell.clone();
                    inner.cwd = inner.cwd.filter(|_| !action.ends_with("dir"));
                    self.nested(|walker| walker.spawn(&command, inner));
                }
                "-name" | "-iname" | "-path" | "-ipath" | "-regex" | "-printf" => rest = rest.get(1..).unwrap_or(&[]),
                _ => {}
            }
        }
    }

    /// The command of `find -exec`, with what it finds in place of `{}`.
    fn find_exec_command(&mut self, command: &[Arg], roots: &[Arg], shell: &Shell) -> Vec<Arg> {
        let mut args = Vec::new();
        for arg in command {
            if !arg.is("{}") || self.found.over_budget() {
                args.push(if arg.text.contains("{}") { Arg::UNKNOWN } else { arg.clone() });
                continue;
            }
            for root in roots {
                let path = root.plain().and_then(|text| crate::files::absolute(text, &shell.cwd));
                let text = path.and_then(|path| path.into_os_string().into_string().ok());
                self.found.spend(STEP_COST + text.as_ref().map_or(0, String::len));
                args.push(text.map_or(Arg::UNKNOWN, |text| Arg { text, kind: ArgKind::FoundBelow }));
            }
        }
        args
    }
}

/// The command of `xargs`, with unknown arguments for what it reads.
fn xargs_command(command: &[Arg], xargs: &ParsedArgs) -> Vec<Arg> {
    let Some((_, marker)) = xargs.options.iter().find(|(name, _)| is_listed("-I -i -J --replace", name)) else {
        return command.iter().cloned().chain([Arg::UNKNOWN_COUNT]).collect();
    };
    let marker = marker.as_ref().map_or("{}", |marker| &marker.text);
    command.iter().map(|arg| if arg.text.contains(marker) { Arg::UNKNOWN } else { arg.clone() }).collect()
}
