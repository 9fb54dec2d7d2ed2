//! Scans one word into its parts: quotes, variables and substitutions.

use crate::lexer::{self, Lexer, Until, unclosed};
use crate::syntax::{Fallback, Part, Quoting, Word, bare, leading_name};
use crate::{Unreadable, escapes};

/// How far `((` is searched for its `))`. Without a bound, many of them would take quadratic time.
const MAX_ARITHMETIC: usize = 1024;

/// What surrounds the text, which decides what is special in it and where it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum WordContext {
    Bare,
    DoubleQuotes,
    Heredoc,
    Braces(Quoting),
}

pub fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

fn push(word: &mut Word, text: &str, quoting: Quoting) {
    match (word.last_mut(), quoting) {
        (Some(Part::Bare(last)), Quoting::Bare) | (Some(Part::Quoted(last)), Quoting::Quoted) => last.push_str(text),
        (_, Quoting::Bare) => word.push(Part::Bare(text.into())),
        (_, Quoting::Quoted) => word.push(Part::Quoted(text.into())),
    }
}

/// Bash parses some text only when it gets there, so a mistake in it does not stop the rest from running.
fn ignore_syntax_error(result: Result<Word, Unreadable>) -> Result<Word, Unreadable> {
    match result {
        Err(Unreadable::Syntax(_)) => Ok(vec![Part::Opaque(Word::new(), Quoting::Bare)]),
        result => result,
    }
}

/// Whether a `~` after `word` means a home folder: at the start, or straight after `name=`.
fn takes_tilde(word: &[Part]) -> bool {
    let name = bare(word).and_then(|text| text.strip_suffix('='));
    word.is_empty() || name.is_some_and(|name| name.len() < 256 && !name.is_empty() && leading_name(name) == name)
}

/// Whether a `(` after `word` starts an array or an extended glob.
fn takes_list(word: &[Part]) -> bool {
    matches!(word.last(), Some(Part::Bare(text)) if text.ends_with(['=', '@', '?', '+', '*', '!']))
}

impl<'a> Lexer<'a> {
    pub fn word(&mut self, context: WordContext) -> Result<Word, Unreadable> {
        let quoting = match context {
            WordContext::Bare => Quoting::Bare,
            WordContext::Braces(quoting) => quoting,
            WordContext::DoubleQuotes | WordContext::Heredoc => Quoting::Quoted,
        };
        let mut word = Word::new();
        loop {
            match (self.peek(), context) {
                (None, WordContext::Bare | WordContext::Heredoc) => return Ok(word),
                (None, WordContext::DoubleQuotes) => return Err(unclosed("a double quote")),
                (None, WordContext::Braces(_)) => return Err(unclosed("`${`")),
                (Some(b'"'), WordContext::DoubleQuotes) | (Some(b'}'), WordContext::Braces(_)) => {
                    self.take(1);
                    return Ok(word);
                }
                (Some(b'\\'), _) => self.escape(&mut word, context, quoting),
                (Some(b'$'), WordContext::Braces(_)) if self.rest.starts_with("$'") => {
                    self.dollar(&mut word, Quoting::Bare)?
                }
                (Some(b'$'), _) => self.dollar(&mut word, quoting)?,
                (Some(b'`'), _) => word.extend(self.backticks(quoting)?),
                (Some(b'\''), WordContext::Bare | WordContext::Braces(_)) => {
                    let end = self.rest[1..].find('\'').ok_or_else(|| unclosed("a single quote"))?;
                    let text = self.take(end + 2);
                    push(&mut word, if quoting == Quoting::Bare { &text[1..=end] } else { text }, Quoting::Quoted);
                }
                (Some(b'"'), WordContext::Bare | WordContext::Braces(_)) => {
                    self.take(1);
                    let inside = self.word(WordContext::DoubleQuotes)?;
                    if inside.is_empty() {
                        push(&mut word, "", Quoting::Quoted);
                    }
                    word.extend(inside);
                }
                (Some(b'~'), _) if quoting == Quoting::Bare && takes_tilde(&word) => word.push(self.tilde()),
                (Some(b'('), WordContext::Bare) if takes_list(&word) => word.push(self.nested(Self::list)?),
                (Some(b'<' | b'>'), WordContext::Bare) if self.at_word() => {
                    self.take(2);
                    let command = self.substitution(Quoting::Quoted)?;
                    word.push(Part::Opaque(vec![command], Quoting::Quoted));
                }
                (Some(byte), WordContext::Bare) if ends_word(byte) => return Ok(word),
                _ => push(&mut word, self.plain_run(context), quoting),
            }
        }
    }

    /// Text in which only `$`, backticks and backslashes are special.
    pub fn heredoc_text(&mut self, text: &str) -> Result<Word, Unreadable> {
        ignore_syntax_error(Lexer { rest: text, limit: self.limit }.word(WordContext::Heredoc))
    }

    /// Takes `(( ... ))`, unless it is a subshell in a subshell.
    pub fn arithmetic(&mut self) -> Result<Option<Part>, Unreadable> {
        let Some(inside) = self.rest.strip_prefix("((") else { return Ok(None) };
        let mut depth = 1;
        let end = inside.bytes().take(MAX_ARITHMETIC).position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        let Some(end) = end.filter(|&end| inside[end..].starts_with("))")) else { return Ok(None) };
        self.take(end + 4);
        Ok(Some(Part::Arithmetic(self.nested(|lexer| lexer.heredoc_text(&inside[..end]))?)))
    }

    /// At least one character, and then up to the next that may be special.
    fn plain_run(&mut self, context: WordContext) -> &'a str {
        let special = |byte| {
            matches!(byte, b'\\' | b'$' | b'`' | b'\'' | b'"' | b'}' | b'~')
                || context == WordContext::Bare && ends_word(byte)
        };
        self.take(1 + self.rest.bytes().skip(1).take_while(|&byte| !special(byte)).count())
    }

    fn escape(&mut self, word: &mut Word, context: WordContext, quoting: Quoting) {
        self.take(1);
        match self.rest.chars().next() {
            Some('\n') => _ = self.take(1),
            Some(next)
                if quoting == Quoting::Bare
                    || matches!(next, '$' | '`' | '\\')
                    || next == '"' && context != WordContext::Heredoc
                    || next == '}' && matches!(context, WordContext::Braces(_)) =>
            {
                push(word, self.take(next.len_utf8()), Quoting::Quoted);
            }
            // The backslash stays, but the quote opens nothing.
            Some('\'') => push(word, &format!("\\{}", self.take(1)), Quoting::Quoted),
            _ => push(word, "\\", Quoting::Quoted),
        }
    }

    fn tilde(&mut self) -> Part {
        self.take(1);
        match self.peek() {
            Some(byte) if !matches!(byte, b'/' | b'}') && !ends_word(byte) => {
                Part::Opaque(Word::new(), Quoting::Quoted)
            }
            _ => Part::variable("HOME", Quoting::Quoted),
        }
    }

    fn list(&mut self) -> Result<Part, Unreadable> {
        let (mut inside, mut depth) = (Word::new(), 0);
        loop {
            self.skip_blanks();
            if self.at_word() {
                inside.extend(self.word(WordContext::Bare)?);
                continue;
            }
            let byte = self.peek().ok_or_else(|| unclosed("`(`"))?;
            self.take(1);
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            if depth == 0 {
                return Ok(Part::Opaque(inside, Quoting::Bare));
            }
        }
    }

    fn substitution(&mut self, quoting: Quoting) -> Result<Part, Unreadable> {
        Ok(Part::Command(Box::new(self.nested(|lexer| lexer.script(Until::Parenthesis))?), quoting))
    }

    fn backticks(&mut self, quoting: Quoting) -> Result<Word, Unreadable> {
        let mut text = String::new();
        let mut chars = self.rest[1..].chars();
        loop {
            match chars.next().ok_or_else(|| unclosed("a backtick"))? {
                '`' => break,
                '\\' => match chars.next() {
                    Some(next @ ('$' | '`' | '\\')) => text.push(next),
                    Some('"') if quoting == Quoting::Quoted => text.push('"'),
                    next => text.extend(['\\'].into_iter().chain(next)),
                },
                other => text.push(other),
            }
        }
        self.rest = chars.as_str();
        let node = self.nested(|lexer| lexer::parse(&text, lexer.limit));
        ignore_syntax_error(node.map(|node| vec![Part::Command(Box::new(node), quoting)]))
    }

    fn dollar(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), Unreadable> {
        self.take(1);
        if let Some(part) = self.arithmetic()? {
            word.push(part);
        } else if self.eat("(") {
            word.push(self.substitution(quoting)?);
        } else if self.eat("{") {
            word.push(self.nested(|lexer| lexer.braced_variable(quoting))?);
        } else if quoting == Quoting::Bare && self.eat("'") {
            let (bytes, rest) = escapes::ansi_c(self.rest).ok_or_else(|| unclosed("a single quote"))?;
            self.rest = rest;
            word.push(String::from_utf8(bytes).map_or(Part::Opaque(Word::new(), Quoting::Quoted), Part::Quoted));
        } else if let Some(name) = self.variable_name() {
            word.push(Part::variable(name, quoting));
        } else if quoting == Quoting::Quoted || self.peek() != Some(b'"') {
            push(word, "$", quoting);
        }
        Ok(())
    }

    fn variable_name(&mut self) -> Option<&'a str> {
        let length = match self.peek()? {
            b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!' => 1,
            _ => leading_name(self.rest).len(),
        };
        (length > 0).then(|| self.take(length))
    }

    fn braced_variable(&mut self, quoting: Quoting) -> Result<Part, Unreadable> {
        let name = if self.peek() == Some(b'$') { None } else { self.variable_name() };
        let empty_is_unset = self.rest.starts_with(':');
        let operator = self.rest.as_bytes().get(usize::from(empty_is_unset)).copied();
        match (name, operator) {
            (Some(name), _) if self.eat("}") => Ok(Part::variable(name, quoting)),
            (Some(name), Some(operator @ (b'-' | b'=' | b'?' | b'+'))) => {
                self.take(1 + usize::from(empty_is_unset));
                let fallback = Fallback { operator, empty_is_unset, word: self.word(WordContext::Braces(quoting))? };
                Ok(Part::Variable { name: name.into(), fallback: Some(fallback), quoting })
            }
            _ => {
                // An array's elements are separate words even in quotes.
                let split = if self.rest.starts_with("[@]") || name == Some("@") { Quoting::Bare } else { quoting };
                Ok(Part::Opaque(self.word(WordContext::Braces(quoting))?, split))
            }
        }
    }
}
