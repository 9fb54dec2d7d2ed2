//! The programs that are known to change no file.

use crate::expand::{Arg, ArgKind};
use crate::git::GLOBAL_VALUES;
use crate::options::{self, Style, Takes};
use crate::usage;

/// Read-only with any arguments.
const PROGRAMS: &[&str] = &[
    ":", "[", "[[", "basename", "cat", "cd", "cut", "date", "df", "diff", "dirname", "du", "echo", "false", "grep",
    "head", "jq", "ls", "nl", "printf", "pwd", "realpath", "sleep", "stat", "tail", "test", "tr", "true", "wc",
    "which",
];
const GIT_COMMANDS: &[&str] =
    &["blame", "describe", "diff", "grep", "log", "ls-files", "rev-parse", "shortlog", "show", "status"];

pub fn is_read_only(name: &str, args: &[Arg]) -> bool {
    // An argument that is not known may be any option.
    let has_none_of = |options: &[&str]| {
        let may_be_one = |arg: &Arg| options.iter().any(|option| arg.text.starts_with(option));
        !args.iter().any(|arg| matches!(arg.kind, ArgKind::Unknown | ArgKind::UnknownCount) || may_be_one(arg))
    };
    match name {
        "file" => has_none_of(&["-C", "--compile"]),
        "find" => has_none_of(&["-delete", "-exec", "-ok", "-fprint", "-fls"]),
        "rg" => has_none_of(&["--pre"]),
        "git" => {
            let parsed = options::parse(args, Style::Leading, Takes::value_if(GLOBAL_VALUES));
            let command = parsed.rest(args).first().and_then(Arg::plain);
            command.is_some_and(|command| GIT_COMMANDS.contains(&command))
                && has_none_of(&["--output", "-O", "--open-files"])
        }
        "sed" => has_none_of(&[]) && sed_only_prints(args),
        _ => PROGRAMS.contains(&name),
    }
}

/// A script's `w` writes a file, and its `e` runs a command. Either letter anywhere in it counts.
fn sed_only_prints(args: &[Arg]) -> bool {
    let Some(sed) = usage::find("sed") else { return false };
    let parsed = options::parse(args, sed.style, |option| sed.takes(option));
    let first_operand = parsed.operands.first().copied().filter(|_| !parsed.has("-e --expression"));
    !parsed.has("-i --in-place -I -f --file")
        && parsed.values("-e --expression").chain(first_operand).all(|script| !script.text.contains(['w', 'W', 'e']))
}
