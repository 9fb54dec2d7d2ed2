//! Tells a program's options from its operands.

use crate::expand::{Arg, ArgKind};

/// The rest of a longer cluster of short options is ignored.
const MAX_CLUSTER: usize = 32;

/// Options as they are written, with spaces between: `"-e --regexp"`.
pub type OptionList = &'static str;

pub fn is_listed(names: OptionList, option: &str) -> bool {
    names
        .as_bytes()
        .split(|byte| *byte == b' ')
        .any(|name| name.strip_prefix(if option.len() == 1 { &b"-"[..] } else { b"--" }) == Some(option.as_bytes()))
}

/// What follows an option.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    /// A value only if it is joined on, as in `sed -i.bak`.
    Suffix,
    Value,
    TwoValues,
}

impl Takes {
    pub fn value_if(names: OptionList) -> impl Fn(&str) -> Self {
        move |option| if is_listed(names, option) { Self::Value } else { Self::Nothing }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Options and operands mix, as in the GNU tools.
    Mixed,
    /// Options end at the first operand.
    Leading,
    /// They mix, and `-abc` is not three options.
    Unclustered,
}

#[derive(Default)]
pub struct ParsedArgs<'a> {
    /// Names without their dashes, and values.
    pub options: Vec<(&'a str, Option<Arg>)>,
    pub operands: Vec<&'a Arg>,
}

impl ParsedArgs<'_> {
    pub fn has(&self, names: OptionList) -> bool {
        !names.is_empty() && self.options.iter().any(|(name, _)| is_listed(names, name))
    }

    pub fn values(&self, names: OptionList) -> impl Iterator<Item = &Arg> {
        self.options.iter().filter(move |(name, _)| is_listed(names, name)).filter_map(|(_, value)| value.as_ref())
    }

    /// The operands as a part of `args`, after a parse in the leading style.
    pub fn rest<'b>(&self, args: &'b [Arg]) -> &'b [Arg] {
        &args[args.len() - self.operands.len()..]
    }
}

pub fn parse<'a>(args: &'a [Arg], style: Style, takes: impl Fn(&str) -> Takes) -> ParsedArgs<'a> {
    let (mut parsed, mut args) = (ParsedArgs::default(), args.iter().peekable());
    while let Some(arg) = args.next() {
        if arg.is("--") {
            break;
        }
        if !arg.text.starts_with('-') || arg.is("-") {
            parsed.operands.push(arg);
            if style == Style::Leading {
                break;
            }
            continue;
        }
        let (name, joined) = last_option(arg, style, &takes, &mut parsed);
        let value = match takes(name) {
            Takes::Value if joined.is_none() => args.next().cloned(),
            Takes::TwoValues => args.nth(1).cloned(),
            // The BSD spelling: `sed -i ''`.
            Takes::Suffix if joined.is_none() => args.next_if(|next| next.is("")).cloned(),
            _ => joined,
        };
        parsed.options.push((name, value));
    }
    parsed.operands.extend(args);
    parsed
}

/// The last option in `arg` and the value joined to it. Options clustered before it go into `parsed`.
fn last_option<'a>(
    arg: &'a Arg,
    style: Style,
    takes: impl Fn(&str) -> Takes,
    parsed: &mut ParsedArgs<'a>,
) -> (&'a str, Option<Arg>) {
    let joined = |from: usize| (from < arg.text.len() || arg.kind != ArgKind::Plain).then(|| arg.after(from));
    if let Some(long) = arg.text.strip_prefix("--") {
        return match long.split_once('=') {
            Some((name, _)) => (name, Some(arg.after(name.len() + 3))),
            None => (long, joined(arg.text.len())),
        };
    }
    for (offset, letter) in arg.text.char_indices().skip(1).take(MAX_CLUSTER) {
        let end = offset + letter.len_utf8();
        let name = &arg.text[offset..end];
        if end == arg.text.len() || style == Style::Unclustered || takes(name) != Takes::Nothing {
            return (name, joined(end));
        }
        parsed.options.push((name, None));
    }
    ("", None)
}
