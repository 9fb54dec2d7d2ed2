//! What particular tools print. The built-in rules are in `data/tools.toml`, in the form of `[[output.rules]]`.

use std::sync::LazyLock;

use bstr::ByteSlice;
use serde::Deserialize;

use crate::Pattern;

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// A built-in rule gives way to the user's rule of the same name.
    name: String,
    /// Words of the command, or else texts in the output, that call for the rule. With neither, it always applies.
    commands: Vec<String>,
    signs: Vec<String>,
    keep: Vec<Pattern>,
    passing: Vec<Pattern>,
    noise: Vec<Pattern>,
    headings: Vec<Pattern>,
    /// Texts that mark a stack frame as a library's.
    libraries: Vec<String>,
    /// The same, for frames below a call by reflection.
    runners: Vec<String>,
}

/// What a rule says about a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ruling {
    Keep,
    Passing,
    Noise,
    /// Needless if the next line is.
    Heading,
}

static BUILT_IN: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        rules: Vec<Rule>,
    }
    toml::from_str::<File>(include_str!("data/tools.toml")).expect("the built-in rules are valid").rules
});

/// The rules that apply to one output.
pub(super) struct Rules<'a> {
    /// By a line's first byte. `keep` patterns come first.
    patterns: Vec<Vec<(&'a Pattern, Ruling)>>,
    rules: Vec<&'a Rule>,
}

impl<'a> Rules<'a> {
    pub fn for_output(command: &str, sample: &[u8], own: &'a [Rule]) -> Self {
        // Of a path only the file's stem counts: `test/bench.js` runs no tests.
        let words = command.split(|c: char| !c.is_alphanumeric() && !"-_/.".contains(c));
        let words: Vec<_> = words.filter_map(|word| word.rsplit('/').next()?.split('.').next()).collect();
        let applies = |rule: &&Rule| {
            rule.commands.is_empty() && rule.signs.is_empty()
                || rule.commands.iter().any(|name| words.contains(&name.as_str()))
                || rule.signs.iter().any(|sign| sample.contains_str(sign))
        };
        let built_in = BUILT_IN.iter().filter(|rule| !own.iter().any(|users| users.name == rule.name));
        let rules: Vec<_> = own.iter().chain(built_in).filter(applies).collect();

        let mut patterns = vec![Vec::new(); 256];
        for ruling in [Ruling::Keep, Ruling::Passing, Ruling::Heading, Ruling::Noise] {
            for pattern in rules.iter().flat_map(|rule| rule.patterns(ruling)) {
                let starts = (0..=u8::MAX).filter(|byte| pattern.may_start_with(*byte));
                starts.for_each(|byte| patterns[usize::from(byte)].push((pattern, ruling)));
            }
        }
        Self { patterns, rules }
    }

    /// `line` is trimmed.
    pub fn ruling(&self, line: &str) -> Option<Ruling> {
        let candidates = &self.patterns[usize::from(*line.as_bytes().first()?)];
        candidates.iter().find(|(pattern, _)| pattern.matches(line)).map(|(_, ruling)| *ruling)
    }

    pub fn is_in_library(&self, frame: &str) -> bool {
        self.rules.iter().flat_map(|rule| &rule.libraries).any(|mark| frame.contains(mark))
    }

    pub fn is_in_runner(&self, frame: &str) -> bool {
        self.rules.iter().flat_map(|rule| &rule.runners).any(|mark| frame.contains(mark))
    }
}

impl Rule {
    fn patterns(&self, ruling: Ruling) -> &[Pattern] {
        match ruling {
            Ruling::Keep => &self.keep,
            Ruling::Passing => &self.passing,
            Ruling::Noise => &self.noise,
            Ruling::Heading => &self.headings,
        }
    }
}
