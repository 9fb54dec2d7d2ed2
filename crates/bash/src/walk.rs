//! Follows control flow: every branch that may run is walked.
//!
//! Where branches meet, a variable or working directory that differs between them becomes unknown.

use std::mem::{replace, take};
use std::rc::Rc;

use crate::expand::{Arg, ArgKind};
use crate::findings::{Findings, STEP_COST};
use crate::lexer::{self, StackLimit};
use crate::shell::{Function, MAX_NAMES, Outcome, Shell, Value, Variable, merge_branches};
use crate::syntax::{AndOr, Arm, Node, Redirect, RedirectKind, Word};
use crate::{How, Reading, Start, Unreadable, glob};

const MAX_UNROLLED: usize = 256;
const MAX_ROUNDS: usize = 4;

pub struct Walker<'a> {
    pub start: &'a Start<'a>,
    pub found: Findings,
    pub streams: Streams,
    pub loops: Vec<LoopExits>,
    pub calls: Vec<FunctionCall>,
    limit: StackLimit,
    failure: Option<Unreadable>,
}

#[derive(Clone, Default)]
pub struct Streams {
    pub input: Input,
    /// Standard output is piped, redirected or captured.
    pub output_diverted: bool,
}

#[derive(Clone, Default, PartialEq)]
pub enum Input {
    #[default]
    Inherited,
    Unknown,
    Text(Rc<str>),
}

/// The shell's state at a loop's `break`s and at its `continue`s.
#[derive(Default)]
pub struct LoopExits {
    pub broken: Option<Shell>,
    pub continued: Option<Shell>,
}

/// A function that is running.
pub struct FunctionCall {
    pub body: Rc<Node>,
    pub returned: Option<Shell>,
    /// The outer variables that its local ones shadow, to be restored when it returns.
    pub shadowed: Vec<(String, Option<Variable>)>,
}

pub fn read(command: &str, start: &Start, limit: StackLimit) -> Result<Reading, Unreadable> {
    let node = lexer::parse(command, limit)?;
    let (found, streams) = (Findings::new(command), Streams::default());
    let mut walker = Walker { start, found, streams, loops: Vec::new(), calls: Vec::new(), limit, failure: None };
    walker.run(&node, Shell::new(start));
    match walker.failure {
        Some(failure) => Err(failure),
        None if walker.found.must_give_up() => Err(Unreadable::TooComplex),
        None => Ok(walker.found.finish()),
    }
}

impl Walker<'_> {
    pub fn run(&mut self, node: &Node, shell: impl Into<Option<Shell>>) -> Outcome {
        let Some(shell) = shell.into() else { return Outcome::default() };
        self.found.spend(STEP_COST + 4 * shell.size());
        if self.failure.is_some() || self.found.must_give_up() {
            return Outcome::default();
        }
        match node {
            Node::Simple(words, redirects) => self.simple(words, redirects, shell),
            Node::Sequence(nodes) => nodes.iter().fold(Outcome::ok(shell), |last, node| self.run(node, last.merged())),
            Node::Chain(commands) => self.chain(commands, shell),
            Node::Pipeline(nodes) => self.pipeline(nodes, shell),
            Node::Not(node) => self.run(node, shell).negated(),
            _ => self.nested(|walker| walker.compound(node, shell)),
        }
    }

    fn compound(&mut self, node: &Node, mut shell: Shell) -> Outcome {
        match node {
            Node::Background(node) => {
                let mark = self.found.mark();
                self.run_captured(node, &shell);
                self.found.add_job_since(mark);
            }
            Node::Subshell(node) => self.in_subprocess(|walker| walker.run(node, shell.clone())),
            Node::If(branches, otherwise) => return self.branches(branches, otherwise, shell),
            Node::Case(subject, arms) => return self.case(subject, arms, shell),
            Node::For(name, words, body) => return self.for_each(name, words, body, shell),
            Node::While(condition, body) => return self.repeat_while(condition, body, shell),
            Node::Redirected(node, redirects) => {
                let redirected = self.redirect(redirects, &mut shell);
                let streams = replace(&mut self.streams, redirected);
                let outcome = self.run(node, shell);
                self.streams = streams;
                return outcome;
            }
            Node::Function(..) if shell.functions.len() >= MAX_NAMES => self.failure = Some(Unreadable::TooComplex),
            Node::Function(name, body) => {
                Rc::make_mut(&mut shell.functions).insert(name.as_str().into(), Function(Some(body.clone())));
                return Outcome::ok(shell);
            }
            _ => return self.run(node, shell),
        }
        Outcome::any(shell)
    }

    /// Bounds the depth. Every recursion that depends on the command's text must go through here.
    pub fn nested<T: Default>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.limit.nesting == 0 {
            self.failure = Some(Unreadable::TooDeep);
            return T::default();
        }
        self.limit.nesting -= 1;
        let result = walk(self);
        self.limit.nesting += 1;
        result
    }

    /// Walks another process, whose `break`, `return` and `exec >file` do not reach this one.
    pub fn in_subprocess(&mut self, walk: impl FnOnce(&mut Self) -> Outcome) {
        let (streams, loops) = (self.streams.clone(), take(&mut self.loops));
        let call = self.calls.last().map(|call| (call.returned.clone(), call.shadowed.len()));
        walk(self);
        (self.streams, self.loops) = (streams, loops);
        if let (Some(call), Some((returned, shadowed))) = (self.calls.last_mut(), call) {
            call.returned = returned;
            call.shadowed.truncate(shadowed);
        }
    }

    /// Touches made in `walk` do not count as wipes. For appends and moves.
    pub fn keeping_content(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = replace(&mut self.found.keeps_content, true);
        walk(self);
        self.found.keeps_content = outer;
    }

    /// Walks a subshell whose output is not the command's.
    pub fn run_captured(&mut self, node: &Node, shell: &Shell) {
        self.in_subprocess(|walker| {
            walker.streams.output_diverted = true;
            walker.run(node, shell.clone())
        });
    }

    /// Walks the text given to `eval` or a shell.
    pub fn run_text(&mut self, text: &str, mut shell: Shell) -> Outcome {
        if !self.found.over_budget() {
            self.found.spend(16 * text.len());
            match lexer::parse(text, self.limit) {
                Ok(node) => return self.nested(|walker| walker.run(&node, shell)),
                Err(Unreadable::Syntax(_)) => {}
                Err(failure) => self.failure = Some(failure),
            }
        }
        shell.forget_everything();
        Outcome::any(shell)
    }

    /// Notes the files that redirects open, and returns the streams with them applied.
    pub fn redirect(&mut self, redirects: &[Redirect], shell: &mut Shell) -> Streams {
        let mut streams = self.streams.clone();
        for Redirect { fd, kind, target } in redirects {
            let mut input = Input::Unknown;
            if *kind == RedirectKind::Text {
                input = self.expand_unsplit(target, shell).plain().map_or(input, |text| Input::Text(text.into()));
            } else if let [target] = &self.expand(std::slice::from_ref(target), shell)[..] {
                let names_fd = target.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
                match kind {
                    RedirectKind::From => self.touch(target, &shell.cwd, How::Read, false),
                    RedirectKind::Duplicate if names_fd && target.plain().is_some() || *fd != 1 => {}
                    RedirectKind::Append => {
                        self.keeping_content(|walker| walker.touch(target, &shell.cwd, How::Write, false))
                    }
                    _ => self.touch(target, &shell.cwd, How::Write, false),
                }
            } else if *kind != RedirectKind::From {
                self.found.set_may_write();
            }
            match fd {
                0 => streams.input = input,
                1 => streams.output_diverted = true,
                _ => {}
            }
        }
        streams
    }

    fn chain(&mut self, commands: &[(AndOr, Node)], shell: Shell) -> Outcome {
        commands.iter().fold(Outcome::ok(shell), |Outcome { ok, failed }, (operator, node)| match operator {
            AndOr::And => self.run(node, ok).or(Outcome { ok: None, failed }),
            AndOr::Or => self.run(node, failed).or(Outcome { ok, failed: None }),
        })
    }

    fn pipeline(&mut self, nodes: &[Node], shell: Shell) -> Outcome {
        let mut input = self.streams.input.clone();
        for (index, node) in nodes.iter().enumerate() {
            self.in_subprocess(|walker| {
                walker.streams.input = replace(&mut input, Input::Unknown);
                walker.streams.output_diverted |= index + 1 < nodes.len();
                match node {
                    // `cat <<EOF | sh`: the text goes down the pipe as it is.
                    Node::Simple(words, redirects) if crate::dispatch::is_bare_command(words, "cat") => {
                        walker.found.add_program("cat");
                        input = walker.redirect(redirects, &mut shell.clone()).input;
                        if input == Input::Inherited || redirects.iter().any(|redirect| redirect.fd == 1) {
                            input = Input::Unknown;
                        }
                        Outcome::default()
                    }
                    _ => walker.run(node, shell.clone()),
                }
            });
        }
        Outcome::any(shell)
    }

    fn branches(&mut self, branches: &[(Node, Node)], otherwise: &Node, shell: Shell) -> Outcome {
        let (mut outcome, mut untaken) = (Outcome::default(), Some(shell));
        for (condition, body) in branches {
            let Outcome { ok, failed } = self.run(condition, untaken);
            outcome = outcome.or(self.run(body, ok));
            untaken = failed;
        }
        outcome.or(self.run(otherwise, untaken))
    }

    fn case(&mut self, subject: &Word, arms: &[Arm], mut shell: Shell) -> Outcome {
        let subject = self.expand_unsplit(subject, &mut shell);
        let (mut after, mut carried, mut matched) = (None, None, false);
        for arm in arms {
            let mut possible = false;
            for pattern in &arm.patterns {
                let pattern = self.expand_pattern(pattern, &mut shell);
                let matches = self.case_matches(&pattern, &subject);
                possible |= !matched && matches != Some(false);
                matched |= matches == Some(true);
            }
            let entry = merge_branches(possible.then(|| shell.clone()), carried.take());
            let exit = self.run(&arm.body, entry).merged();
            carried = exit.clone().filter(|_| arm.falls_through);
            after = merge_branches(after, exit);
        }
        Outcome::any(merge_branches(after, (!matched).then_some(shell)))
    }

    fn case_matches(&mut self, pattern: &Arg, subject: &Arg) -> Option<bool> {
        match &pattern.kind {
            ArgKind::Glob(pattern) if pattern == "*" => Some(true),
            ArgKind::Glob(pattern) => glob::matches(pattern, subject.plain()?, &mut self.found),
            _ => Some(pattern.plain()? == subject.plain()?),
        }
    }

    fn for_each(&mut self, name: &str, words: &[Word], body: &Node, mut shell: Shell) -> Outcome {
        let items = self.expand(words, &mut shell);
        let items = self.match_globs(items, &shell.cwd);
        let round = |walker: &mut Self, mut shell: Shell, value: Value| {
            shell.set(name, value);
            walker.loop_body(body, Some(shell))
        };
        self.loops.push(LoopExits::default());
        let mut next = Some(shell);
        for (index, item) in items.iter().enumerate() {
            let Some(shell) = next.take() else { break };
            if index == MAX_UNROLLED || self.found.over_budget() {
                next = Some(self.repeat_until_stable(shell, |walker, shell| round(walker, shell, Value::Unknown)));
                break;
            }
            next = match item.kind {
                ArgKind::UnknownCount => {
                    Some(self.repeat_until_stable(shell, |walker, shell| round(walker, shell, Value::Unknown)))
                }
                _ => round(self, shell, item.value()),
            };
        }
        Outcome::any(merge_branches(next, self.loops.pop().and_then(|ended| ended.broken)))
    }

    fn repeat_while(&mut self, condition: &Node, body: &Node, shell: Shell) -> Outcome {
        self.loops.push(LoopExits::default());
        let mut ended = None;
        self.repeat_until_stable(shell, |walker, shell| {
            let Outcome { ok, failed } = walker.run(condition, shell);
            ended = failed;
            walker.loop_body(body, ok)
        });
        Outcome::any(merge_branches(ended, self.loops.pop().and_then(|ended| ended.broken)))
    }

    fn loop_body(&mut self, body: &Node, shell: Option<Shell>) -> Option<Shell> {
        let after = self.run(body, shell).merged();
        merge_branches(after, self.loops.last_mut().and_then(|current| current.continued.take()))
    }

    /// Walks a loop that runs an unknown number of times, until what a round changes is unknown at its start.
    /// Only that last round's findings hold for every round, so only they are kept.
    fn repeat_until_stable(
        &mut self,
        mut shell: Shell,
        mut round: impl FnMut(&mut Self, Shell) -> Option<Shell>,
    ) -> Shell {
        for _ in 0..MAX_ROUNDS {
            if self.found.over_budget() {
                break;
            }
            let mark = self.found.mark();
            match merge_branches(Some(shell.clone()), round(self, shell.clone())) {
                Some(wider) if wider != shell => shell = wider,
                _ => return shell,
            }
            self.found.rewind(mark);
        }
        shell.forget_everything();
        merge_branches(Some(shell.clone()), round(self, shell.clone())).unwrap_or(shell)
    }
}
