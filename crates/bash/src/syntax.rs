//! The tree of a parsed command. Lists are flat, so its depth is the nesting of the text.

use std::rc::Rc;

pub enum Node {
    Simple(Vec<Word>, Vec<Redirect>),
    Sequence(Vec<Node>),
    /// `a && b || c`. The first command counts as following `&&`.
    Chain(Vec<(AndOr, Node)>),
    Pipeline(Vec<Node>),
    Background(Box<Node>),
    Subshell(Box<Node>),
    Not(Box<Node>),
    /// Conditions with their bodies, then the `else` body.
    If(Vec<(Node, Node)>, Box<Node>),
    While(Box<Node>, Box<Node>),
    For(String, Vec<Word>, Box<Node>),
    Case(Word, Vec<Arm>),
    Function(String, Rc<Node>),
    Redirected(Box<Node>, Vec<Redirect>),
}

#[derive(Clone, Copy)]
pub enum AndOr {
    And,
    Or,
}

pub struct Arm {
    pub patterns: Vec<Word>,
    pub body: Node,
    /// It ends in `;&` or `;;&`.
    pub falls_through: bool,
}

pub struct Redirect {
    pub fd: i32,
    pub kind: RedirectKind,
    pub target: Word,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RedirectKind {
    From,
    To,
    Append,
    /// `>&` and `<&`.
    Duplicate,
    /// A heredoc or here-string: the target is the text itself.
    Text,
}

pub type Word = Vec<Part>;

pub enum Part {
    /// Unquoted text, in which braces and globs are expanded.
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        fallback: Option<Fallback>,
        quoting: Quoting,
    },
    Command(Box<Node>, Quoting),
    /// May assign to any variable that it names.
    Arithmetic(Word),
    /// An expansion whose value is not worked out. Substitutions inside it still run.
    Opaque(Word, Quoting),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    Quoted,
}

/// The `:-word` of `${name:-word}`, and its relatives.
pub struct Fallback {
    /// One of `-`, `=`, `?` and `+`.
    pub operator: u8,
    pub empty_is_unset: bool,
    pub word: Word,
}

impl Part {
    pub fn variable(name: &str, quoting: Quoting) -> Self {
        Self::Variable { name: name.into(), fallback: None, quoting }
    }
}

/// The text of a word that has no quotes or expansions.
pub fn bare(word: &[Part]) -> Option<&str> {
    match word {
        [Part::Bare(text)] => Some(text),
        _ => None,
    }
}

/// The variable name that `text` starts with, which may be empty.
pub fn leading_name(text: &str) -> &str {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return "";
    }
    &text[..text.bytes().take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count()]
}

pub fn is_assignment(word: &[Part]) -> bool {
    let Some(Part::Bare(first)) = word.first() else { return false };
    let name = leading_name(first);
    let rest = &first[name.len()..];
    let closes_index = |part: &Part| matches!(part, Part::Bare(text) if text.contains("]=") || text.contains("]+="));
    !name.is_empty()
        && (rest.starts_with('=') || rest.starts_with("+=") || rest.starts_with('[') && word.iter().any(closes_index))
}
