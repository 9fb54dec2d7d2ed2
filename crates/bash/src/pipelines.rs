//! The pipelines of a command as plain words, for deciding what kind of output it gives.

use crate::syntax::{Node, Part, RedirectKind, Word, is_assignment};
use crate::{CALLER_LIMIT, MAX_BYTES, lexer};

/// A program and its arguments. An expansion stands as `$`.
pub type Stage = Vec<String>;

/// The pipelines whose output is not sent to a file. `None` for a command that is invalid, or deeply nested.
pub fn pipelines(command: &str) -> Option<Vec<Vec<Stage>>> {
    let tree = (command.len() <= MAX_BYTES).then(|| lexer::parse(command, CALLER_LIMIT).ok())??;
    let mut found = Vec::new();
    collect(&tree, &mut found);
    Some(found)
}

fn collect(node: &Node, found: &mut Vec<Vec<Stage>>) {
    match node {
        Node::Simple(words, redirects) => {
            let is_stream = |target: &Word| text(target).starts_with("/dev/std");
            if !redirects.iter().any(|to| {
                to.fd == 1 && matches!(to.kind, RedirectKind::To | RedirectKind::Append) && !is_stream(&to.target)
            }) {
                found.push(vec![words.iter().skip_while(|word| is_assignment(word)).map(text).collect()]);
            }
        }
        Node::Pipeline(stages) => {
            let mut sources = vec![Vec::new()];
            for stage in stages {
                let mut inner = Vec::new();
                collect(stage, &mut inner);
                // In `{ a; b; } | c`, each command of the first stage starts a pipeline of its own.
                match sources.first().is_some_and(Vec::is_empty) {
                    true if !inner.is_empty() => sources = inner,
                    _ if inner.is_empty() => sources.clear(),
                    _ => sources.iter_mut().for_each(|source| source.extend(inner.iter().flatten().cloned())),
                }
            }
            found.append(&mut sources);
        }
        Node::Sequence(nodes) => nodes.iter().for_each(|node| collect(node, found)),
        Node::Chain(commands) => commands.iter().for_each(|(_, node)| collect(node, found)),
        Node::If(arms, otherwise) => {
            arms.iter()
                .flat_map(|(test, body)| [test, body])
                .chain([&**otherwise])
                .for_each(|node| collect(node, found));
        }
        Node::Case(_, arms) => arms.iter().for_each(|arm| collect(&arm.body, found)),
        Node::Function(_, body) => collect(body, found),
        Node::Background(inner)
        | Node::Subshell(inner)
        | Node::Not(inner)
        | Node::While(_, inner)
        | Node::For(_, _, inner)
        | Node::Redirected(inner, _) => collect(inner, found),
    }
}

fn text(word: &Word) -> String {
    let pieces = word.iter().map(|part| match part {
        Part::Bare(text) | Part::Quoted(text) => text.as_str(),
        _ => "$",
    });
    pieces.collect()
}
