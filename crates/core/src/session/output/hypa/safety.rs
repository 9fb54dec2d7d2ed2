//! Which commands Hypa may rewrite, and which of its rewrites may run.
//!
//! Hypa puts a command into double quotes and later splits it into words without a shell, so only
//! plain words keep their meaning. And opencode checks its permission rules against the rewritten
//! text, in which it no longer sees the command.

use std::path::Path;

use crate::model::permissions::HostPermissions;

/// They change the shell itself, or are no programs.
const SHELLS_OWN: &str = ". : alias break builtin case command continue declare do done elif else esac eval exec exit export \
    fi for function hash if jobs let local read readonly return select set shift shopt source then time trap type typeset \
    ulimit umask unalias unset until wait while";
/// opencode asks before one of these reaches outside the session's directory.
const FILE_COMMANDS: &str = "cd pushd popd rm cp mv mkdir touch chmod chown cat";

fn program(part: &str) -> &str {
    part.split_whitespace().next().unwrap_or_default()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The commands of a `&&`, `||` or `;` list. `None` if the shell would do more than split words and remove quotes.
fn plain_parts(command: &str) -> Option<Vec<&str>> {
    if command.contains(|character: char| character.is_control() || "$`".contains(character)) {
        return None;
    }
    let (mut parts, mut start, mut quote) = (Vec::new(), 0, None);
    let mut rest = command.char_indices().peekable();
    while let Some((at, character)) = rest.next() {
        match (quote, character) {
            (Some('\''), '\'') | (Some('"'), '"') => quote = None,
            (Some('"'), '\\') => _ = rest.next(),
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, ';' | '&' | '|') => {
                let end = if character == ';' { at } else { rest.next_if(|(_, next)| *next == character)?.0 };
                parts.push(command[start..at].trim());
                start = end + 1;
            }
            (None, '~') if command[..at].ends_with(char::is_alphanumeric) => {}
            (None, _) if "\\~*?[]{}()<>#!".contains(character) => return None,
            (None, _) => {}
        }
    }
    parts.push(command[start..].trim());
    (quote.is_none() && parts.iter().all(|part| !part.is_empty())).then_some(parts)
}

pub(super) fn runs_hypa(command: &str) -> bool {
    command.split(['&', '|', ';', '\n', '(']).any(|part| program(part).rsplit('/').next() == Some("hypa"))
}

pub(super) fn may_offer(command: &str) -> bool {
    let is_program = |part: &&str| !is_among(SHELLS_OWN, program(part)) && !program(part).contains('=');
    // A leading dash would be read as an option of Hypa's.
    !command.contains('\\')
        && !command.trim_start().starts_with('-')
        && !runs_hypa(command)
        && plain_parts(command).is_some_and(|parts| parts.iter().all(is_program))
}

/// Only where the user's rules allow both forms outright. Were they asked, "always" would allow `hypa *`.
pub(super) fn may_run(original: &str, rewritten: &str, permissions: &HostPermissions, home: &Path) -> bool {
    let (Some(before), Some(after)) = (plain_parts(original), plain_parts(rewritten)) else { return false };
    let hides_a_path = |part: &&str| {
        let leaves = |word: &str| word.trim_start_matches(['"', '\'']).starts_with(['/', '~']) || word.contains("..");
        is_among(FILE_COMMANDS, program(part)) && part.split_whitespace().skip(1).any(leaves) && !after.contains(part)
    };
    // opencode checks no rule for `cd`.
    let mut checked = before.iter().chain(&after).filter(|part| program(part) != "cd");
    !before.iter().any(hides_a_path) && checked.all(|part| permissions.allow(part, home))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn permissions(given: Value) -> HostPermissions {
        given.as_object().unwrap().clone().into()
    }

    #[test]
    fn only_plain_words_are_offered() {
        let offered = ["cargo test", "cd x && make; git log HEAD~2", "pytest -k 'a or b*'", "git commit -m \"a; b\""];
        let withheld = [
            "echo '$HOME'",
            "echo `id`",
            "ls *.md",
            "ls ~",
            "echo {a,b}",
            "a\nb",
            "echo \"a\\b\"",
            "a | b",
            "a > f",
            "a &",
            "(a)",
            "A=1 make",
            "make # raw",
            "true && exit 3",
            "hypa git status",
            "make && /bin/hypa -c x",
            "--help",
            " ",
            "a 'b",
        ];
        let wrong: Vec<_> = offered
            .iter()
            .filter(|text| !may_offer(text))
            .chain(withheld.iter().filter(|text| may_offer(text)))
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_rewrite_runs_only_where_the_rules_allow_both_forms() {
        let denied = json!([{"permission": "bash", "pattern": "git p?sh *", "action": "deny"}]);
        let cases = [
            (json!(null), vec![], json!(null), true),
            (json!({"bash": {"rm *": "deny"}, "edit": "ask"}), vec![], json!(null), true),
            (json!({"bash": {"git push *": "deny"}}), vec![], json!(null), false),
            (json!({"bash": {"git *": "ask"}}), vec![], json!(null), false),
            (json!({"bash": {"*": "ask", "hypa *": "allow"}}), vec![], json!(null), false),
            (json!({"bash": {"*": "ask", "git *": "allow", "make": "allow"}}), vec![], json!(null), false),
            (json!({"*": "deny", "bash": "allow"}), vec![], json!(null), true),
            (json!("ask"), vec![json!({"bash": "allow"})], json!(null), true),
            (json!(null), vec![json!(null), json!({"b*": {"*push": "deny"}})], json!(null), false),
            (json!(null), vec![], denied, false),
        ];
        for (general, agents, session, want) in cases {
            let shown = format!("{general} {agents:?} {session}");
            let rewritten = r#"hypa -c "make" && hypa -c "git push""#;
            assert_eq!(
                may_run(
                    "make && git push",
                    rewritten,
                    &permissions(json!({ "general": general, "agents": agents, "session": session })),
                    "/".as_ref()
                ),
                want,
                "{shown}"
            );
        }
    }

    #[test]
    fn a_path_that_opencode_would_ask_about_is_not_hidden_from_it() {
        let none = permissions(json!({}));
        assert!(!may_run("rm -r ../x", r#"hypa -c "rm -r ../x""#, &none, "/".as_ref()));
        assert!(may_run("cd /x && rm y", r#"cd /x && hypa -c "rm y""#, &none, "/".as_ref()));
    }
}
