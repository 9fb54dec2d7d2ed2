//! What the agent asked to see, as far as its command tells. The programs are listed in `data/commands.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Pattern;

const DEEPEST_SHELL: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    /// The agent or the user said to leave it alone.
    Raw,
    Exact,
    Report,
    Listing,
    Search,
    Commits,
    /// A log in which the name of each test was asked for.
    Verbose,
    Log,
}

static TABLE: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let lists: HashMap<String, String> =
        toml::from_str(include_str!("data/commands.toml")).expect("the table of commands is valid");
    lists.into_iter().map(|(kind, list)| (kind, list.split(',').map(|entry| entry.trim().into()).collect())).collect()
});

fn is_listed(kind: &str, entry: &str) -> bool {
    TABLE[kind].iter().any(|listed| listed == entry)
}

impl Intent {
    pub fn of(command: &str, verbatim: &[Pattern]) -> Self {
        let asks_for_raw = |line: &str| line.rsplit_once('#').is_some_and(|(_, comment)| comment.trim() == "raw");
        if command.lines().any(asks_for_raw) {
            return Self::Raw;
        }
        of_script(command, verbatim, 0).unwrap_or(Self::Log)
    }

    pub fn is_log(self) -> bool {
        matches!(self, Self::Log | Self::Verbose)
    }

    /// Nothing tells where one command's output ends and the next begins, so the more careful reading holds for all.
    fn beside(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Raw, _) | (_, Self::Raw) => Self::Raw,
            (Self::Exact, _) | (_, Self::Exact) => Self::Exact,
            (Self::Log | Self::Verbose, Self::Log | Self::Verbose) => Self::Verbose,
            _ => Self::Report,
        }
    }
}

/// `None` for what prints next to nothing.
fn of_script(script: &str, verbatim: &[Pattern], depth: usize) -> Option<Intent> {
    let Some(pipelines) = bash::pipelines(script).filter(|_| depth <= DEEPEST_SHELL) else {
        return Some(Intent::Exact);
    };
    let of_pipeline = |stages: &Vec<Vec<String>>| {
        stages.iter().enumerate().fold(None, |input, (position, stage)| {
            let words = unwrapped(stage);
            if [stage, words].iter().any(|words| verbatim.iter().any(|pattern| pattern.matches(&words.join(" ")))) {
                return Some(Intent::Raw);
            }
            let is_fed = position > 0 && stage.first().is_none_or(|first| first != "xargs");
            match (program(words), input) {
                (_, Some(Intent::Raw)) => input,
                ("head" | "tail" | "cat" | "tee", _) if is_fed => input,
                ("sort" | "uniq" | "grep" | "rg", Some(Intent::Listing | Intent::Search)) if is_fed => input,
                // The agent has picked these lines itself.
                ("grep" | "egrep" | "rg", _) if is_fed => Some(Intent::Report),
                _ => of_program(words, verbatim, depth).or(input),
            }
        })
    };
    pipelines.iter().filter_map(of_pipeline).reduce(Intent::beside)
}

fn program(words: &[String]) -> &str {
    words.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

fn unwrapped(mut words: &[String]) -> &[String] {
    while is_listed("wrappers", program(words)) {
        let is_option =
            |word: &&String| word.starts_with(|c: char| "-{".contains(c) || c.is_ascii_digit()) || word.contains('=');
        match &words[1 + words[1..].iter().take_while(is_option).count()..] {
            [] => break,
            inner => words = inner,
        }
    }
    words
}

fn subcommand(arguments: &[String]) -> &str {
    let takes_value = |at: usize| ["-C", "-c", "-n", "--git-dir", "--context"].contains(&arguments[at].as_str());
    let found = (0..arguments.len()).find(|&at| !arguments[at].starts_with('-') && (at == 0 || !takes_value(at - 1)));
    found.map_or("", |at| &arguments[at])
}

fn of_program(words: &[String], verbatim: &[Pattern], depth: usize) -> Option<Intent> {
    let (name, arguments) = (program(words), words.get(1..)?);
    let with_subcommand = format!("{name} {}", subcommand(arguments));
    let is = |kind| is_listed(kind, name) || is_listed(kind, &with_subcommand);
    let has = |options: &[&str]| arguments.iter().any(|argument| options.contains(&argument.as_str()));
    let asks_for_format = |argument: &String| {
        let is_in = |list| argument.split('=').any(|half| is_listed(list, half));
        is_in("exact_arguments") || name == "git" && is_in("exact_git_arguments")
    };
    let has_flag = |letter| arguments.iter().any(|argument| is_flag(argument, letter));
    Some(match name {
        "sh" | "bash" | "zsh" | "dash" if arguments.len() > 1 && has(&["-c", "-lc", "-ec"]) => {
            return of_script(arguments.iter().find(|word| !word.starts_with('-'))?, verbatim, depth + 1);
        }
        "sed" if has_flag('i') || arguments.iter().any(|word| word.starts_with("--in-place")) => return None,
        "git" if with_subcommand == "git stash" && !has(&["list", "show"]) => return None,
        _ if is("exact") || !matches!(name, "echo" | "printf") && arguments.iter().any(asks_for_format) => {
            Intent::Exact
        }
        "find" if has(&["-exec", "-execdir", "-ls"]) => Intent::Report,
        "rg" if has(&["--files"]) => Intent::Listing,
        // `git show HEAD:file` prints the file.
        "git" if with_subcommand == "git show" && arguments.iter().any(|word| word.contains(':')) => Intent::Exact,
        "git" if with_subcommand == "git log" => of_git_log(arguments),
        _ if is("search") && has(&["-l", "-rl", "--files-with-matches"]) => Intent::Listing,
        _ if is("search") => Intent::Search,
        _ if is("listing") => Intent::Listing,
        _ if is("report") || has(&["logs"]) => Intent::Report,
        _ if is("quiet") => return None,
        _ if has_flag('v') || arguments.iter().any(|word| is_verbose(word)) => Intent::Verbose,
        _ => Intent::Log,
    })
}

/// `-v`, `-xvs` or `-i.bak`, but not Go's `-cover`.
fn is_flag(argument: &str, letter: char) -> bool {
    const MOST_JOINED: usize = 4;
    let letters = argument.strip_prefix('-').and_then(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
    letters.is_some_and(|letters| letters.len() <= MOST_JOINED && letters.contains(letter))
}

fn is_verbose(argument: &str) -> bool {
    argument.split('=').any(|half| is_listed("verbose_arguments", half))
}

/// With any option, range or path, the agent has chosen what it wants to read.
fn of_git_log(arguments: &[String]) -> Intent {
    match arguments.iter().skip_while(|word| *word != "log").skip(1).all(|word| word == "--all") {
        true => Intent::Commits,
        false => Intent::Report,
    }
}

#[cfg(test)]
mod tests {
    use super::Intent::{self, *};

    #[test]
    fn the_command_tells_what_was_asked_for() {
        let cases = [
            ("cd x && CI=1 timeout 60 npm test 2>&1 | tee log | tail -50", Log),
            ("cargo test && git status", Log),
            ("cargo test # raw", Raw),
            ("mytool report --all | head", Raw),
            ("cargo test > log; cat log", Exact),
            ("cat a.py && pytest", Exact),
            ("for f in *.py; do echo $f; /bin/cat \"$f\"; done", Exact),
            ("bash -c 'sudo head -n 900 x'", Exact),
            ("find . -name '*.rs' | xargs cat", Exact),
            ("cat input | ./run", Log),
            ("kubectl get pods -o json", Exact),
            ("eslint --format=json .", Exact),
            ("git -C x show HEAD:a.js", Exact),
            ("echo 'unclosed", Exact),
            ("npm test | grep -i fail", Report),
            ("git diff; npm test", Report),
            ("git --no-pager -C x diff | cat", Report),
            ("git log -p", Exact),
            ("git log --stat=80 -3", Exact),
            ("git log src/auth.ts", Report),
            ("docker compose logs --tail 40 api", Report),
            ("rm x && sed -Ei.bak s/a/b/ f; npm test", Log),
            ("git stash && pytest; git stash pop", Log),
            ("git stash list", Report),
            ("pytest -xvs t.py | tail", Verbose),
            ("make && vitest --reporter=verbose", Verbose),
            ("go test -cover ./... && rm -v x", Log),
            ("git log", Commits),
            ("find src | sort", Listing),
            ("rg -n x | grep -v test", Search),
            ("python3 -c 'print(1)'", Log),
        ];
        let verbatim = ["mytool report*".to_owned().try_into().unwrap()];
        let all = cases.iter().map(|(command, want)| (command, Intent::of(command, &verbatim), want));
        let wrong: Vec<_> = all.filter(|(_, got, want)| got != *want).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
