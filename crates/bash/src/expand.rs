//! Turns words into arguments, as far as the text tells their values.

use crate::braces::{self, Piece};
use crate::dispatch::is_bare_command;
use crate::findings::STEP_COST;
use crate::shell::{Shell, Value};
use crate::syntax::{Fallback, Node, Part, Quoting, Word};
use crate::walk::Walker;

#[derive(Clone, Default)]
pub struct Arg {
    /// For an unknown argument, the part before the first unknown piece.
    pub text: String,
    pub kind: ArgKind,
}

#[derive(Clone, Default, PartialEq)]
pub enum ArgKind {
    /// The text is the whole value.
    #[default]
    Plain,
    /// Holds the pattern, which is matched only if the argument turns out to be a path.
    Glob(String),
    /// `find`'s `{}`: unknown files below the path.
    FoundBelow,
    /// One argument, of unknown value.
    Unknown,
    /// Unknown even in number: it may be nothing, an option, or several arguments.
    UnknownCount,
}

impl Arg {
    pub const UNKNOWN_COUNT: Self = Self { text: String::new(), kind: ArgKind::UnknownCount };
    pub const UNKNOWN: Self = Self { text: String::new(), kind: ArgKind::Unknown };

    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), kind: ArgKind::Plain }
    }

    pub fn plain(&self) -> Option<&str> {
        (self.kind == ArgKind::Plain).then_some(&self.text)
    }

    pub fn is(&self, text: &str) -> bool {
        self.plain() == Some(text)
    }

    pub fn value(&self) -> Value {
        self.plain().map_or(Value::Unknown, |text| Value::Text(text.into()))
    }

    /// What is left after the first `bytes` bytes, as the value in `--name=value`.
    pub fn after(&self, bytes: usize) -> Self {
        Self {
            text: self.text[bytes..].into(),
            kind: if self.kind == ArgKind::Plain { ArgKind::Plain } else { ArgKind::Unknown },
        }
    }
}

/// Builds the arguments that words expand to.
#[derive(Default)]
struct Fields {
    done: Vec<Arg>,
    current: Option<Arg>,
    /// Offsets of the unquoted `*`, `?` and `[` in the current argument.
    wildcards: Vec<usize>,
    /// Values are not split at blanks, as in an assignment.
    unsplit: bool,
}

impl Fields {
    fn text(&mut self, text: &str, quoting: Quoting) {
        let arg = self.current.get_or_insert_default();
        if arg.kind == ArgKind::Plain {
            if quoting == Quoting::Bare {
                let wild = text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'*' | b'?' | b'['));
                self.wildcards.extend(wild.map(|(offset, _)| arg.text.len() + offset));
            }
            arg.text.push_str(text);
        }
    }

    fn unknown(&mut self, quoting: Quoting) {
        let arg = self.current.get_or_insert_default();
        let any_count = arg.kind == ArgKind::UnknownCount || quoting == Quoting::Bare && arg.text.is_empty();
        arg.kind = if any_count { ArgKind::UnknownCount } else { ArgKind::Unknown };
    }

    fn split(&mut self, text: &str) {
        for (index, piece) in text.split([' ', '\t', '\n']).enumerate() {
            if index > 0 {
                self.end();
            }
            if !piece.is_empty() {
                self.text(piece, Quoting::Bare);
            }
        }
    }

    fn end(&mut self) {
        let Some(mut arg) = self.current.take() else { return };
        if arg.kind == ArgKind::Plain && !self.wildcards.is_empty() && arg.text.contains(['*', '?', ']']) {
            let mut pattern = String::new();
            for (offset, character) in arg.text.char_indices() {
                if matches!(character, '*' | '?' | '[' | '\\') && self.wildcards.binary_search(&offset).is_err() {
                    pattern.push('\\');
                }
                pattern.push(character);
            }
            arg.kind = ArgKind::Glob(pattern);
        }
        self.wildcards.clear();
        self.done.push(arg);
    }
}

impl Walker<'_> {
    pub fn expand(&mut self, words: &[Word], shell: &mut Shell) -> Vec<Arg> {
        let mut fields = Fields::default();
        for word in words {
            self.found.spend(STEP_COST);
            if !braces::may_expand(word) {
                self.parts(word, shell, &mut fields);
            } else if let Some(alternatives) = braces::expand(word, &mut self.found) {
                for pieces in alternatives {
                    for piece in pieces {
                        match piece {
                            Piece::Text(text) => fields.text(&text, Quoting::Bare),
                            Piece::Part(part) => self.part(part, shell, &mut fields),
                        }
                    }
                    fields.end();
                }
            } else {
                self.expand_unsplit(word, shell);
                fields.unknown(Quoting::Bare);
            }
            fields.end();
        }
        fields.done
    }

    /// One argument, without braces or splitting.
    pub fn expand_pattern(&mut self, word: &[Part], shell: &mut Shell) -> Arg {
        let mut fields = Fields { unsplit: true, ..Fields::default() };
        self.parts(word, shell, &mut fields);
        fields.end();
        fields.done.pop().unwrap_or_default()
    }

    /// One argument, without braces, splitting or globs.
    pub fn expand_unsplit(&mut self, word: &[Part], shell: &mut Shell) -> Arg {
        match self.expand_pattern(word, shell) {
            Arg { text, kind: ArgKind::Glob(_) } => Arg::new(text),
            arg => arg,
        }
    }

    fn parts(&mut self, parts: &[Part], shell: &mut Shell, fields: &mut Fields) {
        parts.iter().for_each(|part| self.part(part, shell, fields));
    }

    fn part(&mut self, part: &Part, shell: &mut Shell, fields: &mut Fields) {
        match part {
            Part::Bare(text) | Part::Quoted(text) => {
                self.found.spend(1 + text.len());
                fields.text(text, if matches!(part, Part::Bare(_)) { Quoting::Bare } else { Quoting::Quoted });
            }
            Part::Variable { name, .. } if name == "@" => self.arguments(shell, fields),
            Part::Variable { name, fallback: None, quoting } => {
                self.insert(shell.get(name, self.start), *quoting, shell, fields);
            }
            Part::Variable { name, fallback: Some(fallback), quoting } => {
                self.nested(|walker| walker.fall_back(name, fallback, *quoting, shell, fields));
            }
            Part::Command(node, quoting) => {
                self.nested(|walker| walker.run_captured(node, shell));
                let is_pwd =
                    matches!(&**node, Node::Simple(words, to) if is_bare_command(words, "pwd") && to.is_empty());
                let value = if is_pwd { shell.get("PWD", self.start) } else { Value::Unknown };
                self.insert(value, *quoting, shell, fields);
            }
            Part::Arithmetic(inside) => {
                self.nested(|walker| walker.expand_unsplit(inside, shell));
                for part in inside {
                    if let Part::Quoted(text) = part {
                        self.forget_names_in(text, shell);
                    }
                }
                fields.unknown(Quoting::Quoted);
            }
            Part::Opaque(inside, quoting) => {
                self.nested(|walker| walker.expand_unsplit(inside, shell));
                fields.unknown(*quoting);
            }
        }
    }

    /// An unset variable is unknown, not empty: the shell has variables of its own, and start-up files.
    fn insert(&mut self, value: Value, quoting: Quoting, shell: &Shell, fields: &mut Fields) {
        self.found.spend(STEP_COST);
        let splits = quoting == Quoting::Bare && !fields.unsplit;
        match value {
            Value::Text(text) if !(self.found.over_budget() || splits && shell.assigned("IFS").is_some()) => {
                let before = fields.done.len();
                if splits {
                    fields.split(&text)
                } else {
                    fields.text(&text, quoting)
                }
                self.found.spend(text.len() + STEP_COST * (fields.done.len() - before));
            }
            _ => fields.unknown(quoting),
        }
    }

    fn arguments(&mut self, shell: &Shell, fields: &mut Fields) {
        let Some(arguments) = shell.arguments.as_ref().filter(|_| !fields.unsplit && !self.found.over_budget()) else {
            return fields.unknown(Quoting::Bare);
        };
        for (index, value) in arguments.iter().enumerate() {
            if index > 0 {
                fields.end();
            }
            self.insert(value.clone(), Quoting::Quoted, shell, fields);
        }
    }

    fn fall_back(&mut self, name: &str, fallback: &Fallback, quoting: Quoting, shell: &mut Shell, fields: &mut Fields) {
        let mut value = shell.get(name, self.start);
        let is_set = matches!(&value, Value::Text(text) if !(fallback.empty_is_unset && text.is_empty()));
        match (fallback.operator, is_set) {
            _ if value == Value::Unknown => _ = self.expand_unsplit(&fallback.word, shell),
            (b'+', false) => value = Value::Text("".into()),
            (b'?', false) => value = Value::Unknown,
            (b'+', true) | (_, false) => {
                let word = self.expand_unsplit(&fallback.word, shell);
                // Blanks may be quoted inside the braces or not, which is not kept track of.
                let ambiguous = quoting == Quoting::Bare && word.text.contains([' ', '\t', '\n']);
                value = if ambiguous { Value::Unknown } else { word.value() };
                if fallback.operator == b'=' {
                    shell.set(name, value.clone());
                }
            }
            _ => {}
        }
        self.insert(value, quoting, shell, fields);
    }

    /// Makes every variable that `text` may name unknown.
    pub fn forget_names_in(&mut self, text: &str, shell: &mut Shell) {
        let names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in names.filter(|name| name.starts_with(|c: char| !c.is_ascii_digit())) {
            self.found.spend(STEP_COST);
            shell.set(name, Value::Unknown);
        }
    }
}
