//! The builtins that change the shell's folder, its variables or its control flow.

use std::rc::Rc;

use sys::paths;

use crate::How;
use crate::expand::{Arg, ArgKind};
use crate::files::absolute;
use crate::findings::{STEP_COST, SYSCALL_COST};
use crate::options::{self, Style, Takes};
use crate::shell::{Outcome, Shell, Value, merge_branches};
use crate::syntax::leading_name;
use crate::walk::Walker;

const MAX_PUSHED: usize = 32;

/// Whether the arguments of the builtin `name` are assignments.
pub fn is_declaration(name: &str) -> bool {
    matches!(name, "export" | "local" | "declare" | "typeset" | "readonly")
}

impl Walker<'_> {
    /// Runs `name` if it is such a builtin.
    pub fn builtin(&mut self, name: &str, args: &[Arg], shell: &Shell) -> Option<Outcome> {
        let mut shell = shell.clone();
        match name {
            "cd" => return Some(self.cd(args, shell)),
            "pushd" => return Some(self.pushd(args, shell)),
            "popd" => return Some(popd(args, shell)),
            "true" | ":" => return Some(Outcome::ok(shell)),
            "false" => return Some(Outcome::failed(shell)),
            "test" | "[[" => return Some(self.test(args, shell)),
            "[" => return Some(self.test(args.split_last()?.1, shell)),
            "exit" => return Some(Outcome::default()),
            "return" | "break" | "continue" => return Some(self.jump(name, args, shell)),
            "eval" => match args.iter().map(Arg::plain).collect::<Option<Vec<_>>>() {
                Some(words) => return Some(self.run_text(&words.join(" "), shell)),
                None => shell.forget_variables(),
            },
            "source" | "." => {
                self.touch(args.first()?, &shell.cwd, How::Read, false);
                shell.forget_variables();
            }
            "read" | "unset" | "mapfile" | "readarray" | "getopts" | "let" => self.forget(name, args, &mut shell),
            "printf" if args.first()?.is("-v") => self.forget(name, args.get(1..2)?, &mut shell),
            "shift" => {
                shell.arguments =
                    shell.arguments.filter(|_| args.is_empty()).and_then(|all| all.get(1..).map(Rc::from));
            }
            "set" if !args.first()?.text.starts_with(['-', '+']) || args.iter().any(|arg| arg.is("--")) => {
                shell.arguments = None;
            }
            "dirs" if !args.is_empty() => shell.pushd_stack = Rc::default(),
            _ if is_declaration(name) => {
                self.declare(name, args, &mut shell);
                return Some(Outcome::ok(shell));
            }
            _ => return None,
        }
        Some(Outcome::any(shell))
    }

    fn cd(&mut self, args: &[Arg], mut shell: Shell) -> Outcome {
        let parsed = options::parse(args, Style::Leading, |_| Takes::Nothing);
        let text = match (&parsed.operands[..], shell.get("HOME", self.start)) {
            ([], Value::Text(home)) => Some(home.to_string()),
            ([back], _) if back.is("-") => {
                shell.enter(shell.previous_cwd.clone());
                return Outcome::ok(shell);
            }
            ([nowhere], _) if nowhere.is("") => return Outcome::any(shell),
            ([folder], _) if shell.assigned("CDPATH").is_none() => self.single_path(folder, &shell.cwd),
            _ => None,
        };
        let path = text.and_then(|text| absolute(&text, &shell.cwd));
        let path = path
            .and_then(|path| if parsed.has("-P") { path.canonicalize().ok() } else { Some(paths::normalize(&path)) });
        // A folder that is not there may be by the time that `cd` runs, so both outcomes stay open.
        let failed = (!path.as_ref().is_some_and(|path| self.found.is_folder(path))).then(|| shell.clone());
        shell.enter(path.as_deref().map(Into::into));
        if let Some(path) = path {
            self.found.touch(path, How::Enter, false);
        }
        Outcome { ok: Some(shell), failed }
    }

    fn pushd(&mut self, args: &[Arg], mut shell: Shell) -> Outcome {
        if !matches!(args, [folder] if !folder.text.starts_with(['+', '-'])) || shell.pushd_stack.len() >= MAX_PUSHED {
            shell.enter(None);
            shell.pushd_stack = Rc::default();
            return Outcome::any(shell);
        }
        let from = shell.cwd.clone();
        let mut outcome = self.cd(args, shell);
        if let Some(shell) = &mut outcome.ok {
            Rc::make_mut(&mut shell.pushd_stack).push(from);
        }
        outcome
    }

    /// Decides the simplest tests, so that a branch that is never taken reports nothing.
    fn test(&mut self, args: &[Arg], shell: Shell) -> Outcome {
        let negated = args.len() > 2 && args[0].is("!");
        let verdict = match args[usize::from(negated)..].iter().map(Arg::plain).collect::<Vec<_>>()[..] {
            [Some("-n"), Some(text)] => Some(!text.is_empty()),
            [Some("-z"), Some(text)] => Some(text.is_empty()),
            [Some(left), Some(operator @ ("=" | "==" | "!=")), Some(right)] if !right.contains(['*', '?', '[']) => {
                Some((left == right) == (operator != "!="))
            }
            // What is missing now may be made before the test runs, so only a yes is taken as certain.
            [Some(operator @ ("-e" | "-d" | "-f")), Some(text)] => {
                self.found.spend(SYSCALL_COST);
                let metadata = absolute(text, &shell.cwd).and_then(|path| path.metadata().ok());
                metadata.filter(|it| operator == "-e" || it.is_dir() == (operator == "-d")).map(|_| true)
            }
            _ => None,
        };
        match verdict {
            Some(verdict) if verdict == negated => Outcome::failed(shell),
            Some(_) => Outcome::ok(shell),
            None => Outcome::any(shell),
        }
    }

    fn jump(&mut self, name: &str, args: &[Arg], shell: Shell) -> Outcome {
        let levels = args.first().and_then(|arg| arg.plain()?.parse().ok()).unwrap_or(1usize);
        let index = self.loops.len().saturating_sub(levels);
        let landing = match (name, self.calls.last_mut(), self.loops.get_mut(index)) {
            ("return", Some(call), _) => &mut call.returned,
            ("break", _, Some(target)) => &mut target.broken,
            ("continue", _, Some(target)) => &mut target.continued,
            // Outside a loop or function it fails; in a subshell of one it ends the subshell.
            _ => {
                let mut shell = shell;
                shell.forget_everything();
                return Outcome::any(shell);
            }
        };
        *landing = merge_branches(landing.take(), Some(shell));
        Outcome::default()
    }

    /// Applies `name=value`, `name+=value` or `name[index]=value`.
    pub fn assign(&mut self, assignment: &Arg, shell: &mut Shell) {
        self.found.spend(STEP_COST);
        let name = leading_name(&assignment.text);
        let value = match assignment.plain().map(|text| &text[name.len()..]) {
            Some(rest) if rest.starts_with('=') => Value::Text(rest[1..].into()),
            Some(rest) if rest.starts_with("+=") => match shell.get(name, self.start) {
                Value::Text(old) => {
                    self.found.spend(old.len());
                    Value::Text(format!("{old}{}", &rest[2..]).into())
                }
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        };
        shell.set(name, value);
    }

    fn declare(&mut self, builtin: &str, args: &[Arg], shell: &mut Shell) {
        let parsed = options::parse(args, Style::Leading, |_| Takes::Nothing);
        let is_local = matches!(builtin, "local" | "declare" | "typeset") && !parsed.has("-g");
        let (exports, transforms) = (builtin == "export" || parsed.has("-x"), parsed.has("-a -A -i -l -u -n"));
        for arg in &parsed.operands {
            let name = leading_name(&arg.text);
            if arg.kind != ArgKind::Plain && name == arg.text {
                shell.forget_variables();
                continue;
            }
            if let Some(call) = self.calls.last_mut().filter(|_| is_local) {
                call.shadowed.push((name.into(), shell.assigned(name).cloned()));
            }
            if transforms || is_local && name == arg.text {
                shell.set(name, Value::Unknown);
            } else if name != arg.text {
                self.assign(arg, shell);
            }
            if exports {
                shell.export(name);
            }
        }
    }

    /// For builtins that assign to, or unset, the names that they are given.
    fn forget(&mut self, builtin: &str, args: &[Arg], shell: &mut Shell) {
        for arg in args.iter().filter(|arg| !arg.text.starts_with('-')) {
            if arg.kind != ArgKind::Plain && arg.text.is_empty() {
                shell.forget_variables();
            } else if builtin == "unset" && shell.functions.contains_key(arg.text.as_str()) {
                Rc::make_mut(&mut shell.functions).remove(arg.text.as_str());
            }
            self.forget_names_in(&arg.text, shell);
        }
        match builtin {
            "read" => shell.set("REPLY", Value::Unknown),
            "getopts" => shell.set("OPTARG", Value::Unknown),
            _ => {}
        }
    }
}

/// `popd` notes no touch: the folder is where the command started, or was noted when it was entered.
fn popd(args: &[Arg], mut shell: Shell) -> Outcome {
    if !args.is_empty() {
        shell.pushd_stack = Rc::default();
    }
    let folder = Rc::make_mut(&mut shell.pushd_stack).pop().flatten();
    shell.enter(folder);
    if shell.cwd.is_some() { Outcome::ok(shell) } else { Outcome::any(shell) }
}
