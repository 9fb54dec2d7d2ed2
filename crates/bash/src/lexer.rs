//! Splits a script into its words and a skeleton, in one pass that bounds the nesting.
//!
//! The skeleton has the keywords and operators, with `w0`, `w1`, ... in place of the words: `cd "$a" && ls`
//! becomes `w0 w1 && w2`. Only that reaches the grammar, which is slow or overflows the stack on some
//! nested words. Each substitution gets a skeleton of its own.

use std::fmt::Write;

use crate::syntax::{Node, Part, Quoting, Word, bare, leading_name};
use crate::words::{WordContext, ends_word};
use crate::{Unreadable, grammar};

/// Bounds on recursion, so that the current stack does not overflow.
#[derive(Clone, Copy)]
pub struct StackLimit {
    pub nesting: usize,
    /// For one skeleton; see `Script::stack_cost`.
    pub stack_cost: usize,
}

pub struct Lexer<'a> {
    pub rest: &'a str,
    pub limit: StackLimit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    End,
    Parenthesis,
}

/// What the next word is, which decides whether it can be a keyword.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Command,
    Argument,
    FunctionName,
    LoopName,
    LoopIn,
    CaseSubject,
    CaseIn,
    FirstPattern,
    Pattern,
}

#[derive(Default)]
struct Script {
    skeleton: String,
    words: Vec<Word>,
    position: Position,
    parentheses: usize,
    blocks: usize,
    openers: usize,
    heredocs: Vec<Heredoc>,
}

struct Heredoc {
    word: usize,
    delimiter: String,
    quoting: Quoting,
    strips_tabs: bool,
}

const OPERATORS: [&str; 21] = [
    ";;&", ";;", ";&", ";", "&&", "&>>", "&>", "&", "||", "|&", "|", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&",
    ">|", ">",
];

pub fn parse(text: &str, limit: StackLimit) -> Result<Node, Unreadable> {
    Lexer { rest: text, limit }.script(Until::End)
}

pub fn unclosed(what: &str) -> Unreadable {
    Unreadable::Syntax(format!("{what} is never closed"))
}

impl Script {
    /// The grammar takes a small stack frame for each command of a list, and large ones for each `(`, `if` and such.
    fn stack_cost(&self) -> usize {
        self.skeleton.len() + 64 * self.openers
    }

    fn token(&mut self, token: &str, next: Position) {
        let opens =
            matches!(token, "(" | "{" | "if" | "elif" | "while" | "until" | "for" | "select" | "case" | "function");
        self.openers += usize::from(opens);
        self.skeleton.push_str(token);
        self.skeleton.push(' ');
        self.position = next;
    }

    fn word(&mut self, word: Word) {
        let _ = write!(self.skeleton, "w{} ", self.words.len());
        self.words.push(word);
    }

    /// Adds `[[ ... ]]` or `(( ... ))` as `{ words; }`, since only their expansions matter.
    fn group(&mut self, words: Vec<Word>) {
        self.token("{", Position::Command);
        words.into_iter().for_each(|word| self.word(word));
        self.token("; }", Position::Command);
    }

    /// Takes `text` if it is a keyword here.
    fn keyword(&mut self, text: &str) -> bool {
        use Position::*;
        let (next, blocks) = match (self.position, text) {
            (Command, "if" | "while" | "until" | "{") | (LoopIn, "{") => (Command, 1),
            (Command, "for" | "select") => (LoopName, 1),
            (Command, "case") => (CaseSubject, 1),
            (Command, "fi" | "done" | "}") | (Command | FirstPattern, "esac") => (Command, -1),
            (Command, "then" | "elif" | "else" | "!") | (Command | LoopIn, "do") => (Command, 0),
            (Command, "function") => (FunctionName, 0),
            (LoopIn, "in") => (Argument, 0),
            (CaseIn, "in") => (FirstPattern, 0),
            _ => return false,
        };
        self.blocks = self.blocks.saturating_add_signed(blocks);
        self.token(text, next);
        true
    }
}

impl<'a> Lexer<'a> {
    pub fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    pub fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn nested<T>(&mut self, scan: impl FnOnce(&mut Self) -> Result<T, Unreadable>) -> Result<T, Unreadable> {
        self.limit.nesting = self.limit.nesting.checked_sub(1).ok_or(Unreadable::TooDeep)?;
        let result = scan(self);
        self.limit.nesting += 1;
        result
    }

    /// Skips blanks, continued lines and a comment.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some(b'#') {
            self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    pub fn at_word(&self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.rest.starts_with("<(") || self.rest.starts_with(">(")
    }

    pub fn script(&mut self, until: Until) -> Result<Node, Unreadable> {
        let mut script = Script::default();
        loop {
            self.skip_blanks();
            let in_pattern = matches!(script.position, Position::FirstPattern | Position::Pattern);
            match self.peek() {
                None if until == Until::End => break,
                None => return Err(unclosed("`$(`")),
                Some(b')') if until == Until::Parenthesis && script.parentheses == 0 && !in_pattern => {
                    if !script.heredocs.is_empty() {
                        return Err(unclosed("a heredoc"));
                    }
                    self.take(1);
                    break;
                }
                Some(b'(') if in_pattern => script.token(self.take(1), Position::Pattern),
                Some(b')') if in_pattern => script.token(self.take(1), Position::Command),
                Some(b'(') => self.open(&mut script)?,
                Some(b')') => {
                    script.parentheses = script.parentheses.saturating_sub(1);
                    script.token(self.take(1), Position::Command);
                }
                Some(b'\n') => self.newline(&mut script, until)?,
                _ if self.at_word() => self.word_or_keyword(&mut script)?,
                _ => self.operator(&mut script)?,
            }
            if script.parentheses + script.blocks > self.limit.nesting || script.stack_cost() > self.limit.stack_cost {
                return Err(Unreadable::TooDeep);
            }
        }
        grammar::parse(&script.skeleton, script.words)
    }

    fn open(&mut self, script: &mut Script) -> Result<(), Unreadable> {
        match self.arithmetic()? {
            Some(part) if script.position == Position::LoopName => {
                script.token(&format!("((w{};;))", script.words.len()), Position::Command);
                script.words.push(vec![part]);
            }
            Some(part) => script.group(vec![vec![part]]),
            None => {
                script.parentheses += 1;
                script.token(self.take(1), Position::Command);
            }
        }
        Ok(())
    }

    fn word_or_keyword(&mut self, script: &mut Script) -> Result<(), Unreadable> {
        use Position::*;
        if script.position == Command && self.rest.starts_with("!(") {
            script.token(self.take(1), Command);
            return Ok(());
        }
        let word = self.word(WordContext::Bare)?;
        match bare(&word) {
            Some(text) if script.keyword(text) => {}
            Some("[[") if script.position == Command => script.group(self.condition()?),
            Some("coproc") if script.position == Command => self.coprocess(script),
            Some("time") if script.position == Command && self.time_is_keyword() => {}
            Some(fd)
                if matches!(self.peek(), Some(b'<' | b'>')) && fd.parse::<u8>().is_ok() && !fd.starts_with('+') =>
            {
                script.skeleton.push_str(fd);
            }
            _ => {
                script.word(word);
                script.position = match script.position {
                    FunctionName => Command,
                    LoopName => LoopIn,
                    CaseSubject => CaseIn,
                    FirstPattern | Pattern => Pattern,
                    _ => Argument,
                };
            }
        }
        Ok(())
    }

    /// Reads `coproc [NAME] command` as the last command of a pipeline, which also runs in a subshell.
    fn coprocess(&mut self, script: &mut Script) {
        self.skip_blanks();
        let after_name = self.rest[leading_name(self.rest).len()..].trim_start_matches(' ');
        if after_name.starts_with("{ ") || after_name.starts_with('(') {
            self.rest = after_name;
        }
        script.word(Word::new());
        script.token("|", Position::Command);
    }

    /// Whether `time` is the keyword, which changes nothing, rather than the program with its options.
    fn time_is_keyword(&mut self) -> bool {
        self.skip_blanks();
        self.eat("-p ");
        self.peek().is_some_and(|byte| byte == b'(' || byte != b'-' && !ends_word(byte))
    }

    /// The words of `[[ ... ]]`, in which operators are text and values are not split.
    fn condition(&mut self) -> Result<Vec<Word>, Unreadable> {
        let mut words = vec![vec![Part::Quoted("[[".into())]];
        loop {
            self.skip_blanks();
            let mut word = match self.peek() {
                None => return Err(unclosed("`[[`")),
                _ if self.at_word() => self.word(WordContext::Bare)?,
                _ => vec![Part::Quoted(self.take(1).into())],
            };
            if bare(&word) == Some("]]") {
                return Ok(words);
            }
            for part in &mut word {
                if let Part::Variable { quoting, .. } = part {
                    *quoting = Quoting::Quoted;
                }
            }
            words.push(word);
        }
    }

    fn operator(&mut self, script: &mut Script) -> Result<(), Unreadable> {
        let operator = OPERATORS.into_iter().find(|operator| self.rest.starts_with(operator)).unwrap_or(";");
        self.take(operator.len());
        match operator {
            ";;&" | ";;" | ";&" => script.token(operator, Position::FirstPattern),
            "|" if script.position == Position::Pattern => script.token(operator, Position::Pattern),
            "|&" => script.token("|", Position::Command),
            ";" | "&&" | "&" | "||" | "|" => script.token(operator, Position::Command),
            _ => return self.redirect(script, operator),
        }
        Ok(())
    }

    fn redirect(&mut self, script: &mut Script, operator: &str) -> Result<(), Unreadable> {
        self.skip_blanks();
        if !self.at_word() {
            return Err(Unreadable::Syntax(format!("nothing follows `{operator}`")));
        }
        let before = self.rest;
        let target = self.word(WordContext::Bare)?;
        if !matches!(operator, "<<" | "<<-") {
            script.token(operator, Position::Argument);
            script.word(target);
            return Ok(());
        }
        let written = &before[..before.len() - self.rest.len()];
        let quoting = if written.contains(['\'', '"', '\\']) { Quoting::Quoted } else { Quoting::Bare };
        let literal = |part: &Part| match part {
            Part::Bare(text) | Part::Quoted(text) => Some(text.clone()),
            _ => None,
        };
        let delimiter = target.iter().map(literal).collect::<Option<String>>();
        let delimiter = delimiter.unwrap_or_else(|| written.replace(['\'', '"', '\\'], ""));
        script.heredocs.push(Heredoc { word: script.words.len(), delimiter, quoting, strips_tabs: operator == "<<-" });
        // To the grammar it is a here-string, whose word is filled in when the line ends.
        script.token("<<<", Position::Argument);
        script.word(Word::new());
        Ok(())
    }

    fn newline(&mut self, script: &mut Script, until: Until) -> Result<(), Unreadable> {
        let next = if script.position == Position::Argument { Position::Command } else { script.position };
        script.token(self.take(1), next);
        for heredoc in std::mem::take(&mut script.heredocs) {
            let body = self.heredoc_body(&heredoc, until);
            script.words[heredoc.word] = match heredoc.quoting {
                Quoting::Quoted => vec![Part::Quoted(body)],
                Quoting::Bare => self.heredoc_text(&body)?,
            };
        }
        Ok(())
    }

    fn heredoc_body(&mut self, heredoc: &Heredoc, until: Until) -> String {
        let mut body = String::new();
        while !self.rest.is_empty() {
            while heredoc.strips_tabs && self.eat("\t") {}
            match self.rest.strip_prefix(&heredoc.delimiter) {
                // Bash also takes `EOF)` as the end of a heredoc in a substitution.
                Some(rest) if rest.is_empty() || until == Until::Parenthesis && rest.starts_with(')') => {
                    self.rest = rest;
                    break;
                }
                Some(rest) if rest.starts_with('\n') => {
                    self.rest = &rest[1..];
                    break;
                }
                _ => body.push_str(self.take(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1))),
            }
        }
        body
    }
}
