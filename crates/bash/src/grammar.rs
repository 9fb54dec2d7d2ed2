//! Parses a skeleton with rable and puts the words back. No other file knows rable.

use std::rc::Rc;

use rable::{ListOperator, NodeKind};

use crate::Unreadable;
use crate::syntax::{AndOr, Arm, Node, Part, Quoting, Redirect, RedirectKind, Word, bare};

pub fn parse(skeleton: &str, words: Vec<Word>) -> Result<Node, Unreadable> {
    let mut words = Words(words);
    match rable::parse(skeleton, false) {
        Ok(nodes) => Ok(sequence(nodes.iter().map(|node| words.node(node)).collect())),
        Err(error) if error.message().contains("depth") => Err(Unreadable::TooDeep),
        Err(error) => Err(Unreadable::Syntax(words.restore(error.message()))),
    }
}

fn sequence(mut nodes: Vec<Node>) -> Node {
    if nodes.len() == 1 { nodes.remove(0) } else { Node::Sequence(nodes) }
}

/// The commands of a list, each with the operator after it. rable nests one level for each.
fn flatten(list: &rable::Node) -> Vec<(&rable::Node, Option<ListOperator>)> {
    let (mut flat, mut pending) = (Vec::new(), vec![(list, None)]);
    while let Some((node, after)) = pending.pop() {
        match &node.kind {
            NodeKind::List { items } => {
                pending.extend(items.iter().rev().map(|item| (&item.command, item.operator.or(after))));
            }
            _ => flat.push((node, after)),
        }
    }
    flat
}

struct Words(Vec<Word>);

impl Words {
    fn take(&mut self, placeholder: &str) -> Option<Word> {
        self.0.get_mut(placeholder.strip_prefix('w')?.parse::<usize>().ok()?).map(std::mem::take)
    }

    fn name(&mut self, placeholder: &str) -> String {
        self.take(placeholder).as_deref().and_then(bare).unwrap_or_default().into()
    }

    /// Replaces the placeholders in an error message.
    fn restore(&mut self, message: &str) -> String {
        let restore = |piece: &str| {
            let token = piece.trim_end_matches(['\'', '"']);
            match self.take(token) {
                Some(word) => format!("{:.40}{}", bare(&word).unwrap_or("..."), &piece[token.len()..]),
                None => piece.into(),
            }
        };
        message.split_inclusive(['\'', '"']).map(restore).collect()
    }

    fn word(&mut self, node: &rable::Node) -> Word {
        let NodeKind::Word { value, .. } = &node.kind else { return Word::new() };
        // The only word that rable makes up is the `"$@"` of a loop without `in`.
        self.take(value).unwrap_or_else(|| vec![Part::variable("@", Quoting::Quoted)])
    }

    fn words(&mut self, nodes: &[rable::Node]) -> Vec<Word> {
        nodes.iter().map(|node| self.word(node)).collect()
    }

    fn boxed(&mut self, node: &rable::Node) -> Box<Node> {
        Box::new(self.node(node))
    }

    fn optional(&mut self, node: Option<&rable::Node>) -> Node {
        node.map_or(Node::Sequence(Vec::new()), |node| self.node(node))
    }

    fn node(&mut self, node: &rable::Node) -> Node {
        match &node.kind {
            NodeKind::Command { words, redirects, .. } => Node::Simple(self.words(words), self.redirects(redirects)),
            NodeKind::List { .. } => self.list(node),
            NodeKind::Pipeline { commands, .. } => {
                Node::Pipeline(commands.iter().map(|node| self.node(node)).collect())
            }
            NodeKind::Negation { pipeline } => Node::Not(self.boxed(pipeline)),
            NodeKind::Function { name, body } => Node::Function(self.name(name), Rc::new(self.node(body))),
            _ => match self.compound(node) {
                (node, []) => node,
                (node, redirects) => Node::Redirected(Box::new(node), self.redirects(redirects)),
            },
        }
    }

    fn compound<'a>(&mut self, node: &'a rable::Node) -> (Node, &'a [rable::Node]) {
        match &node.kind {
            NodeKind::BraceGroup { body, redirects } => (self.node(body), redirects),
            NodeKind::Subshell { body, redirects } => (Node::Subshell(self.boxed(body)), redirects),
            NodeKind::If { redirects, .. } => (self.branches(node), redirects),
            NodeKind::While { condition, body, redirects } => {
                (Node::While(self.boxed(condition), self.boxed(body)), redirects)
            }
            NodeKind::Until { condition, body, redirects } => {
                (Node::While(Box::new(Node::Not(self.boxed(condition))), self.boxed(body)), redirects)
            }
            NodeKind::ForArith { init, body, redirects, .. } => {
                let condition = Node::Simple(self.take(init).into_iter().collect(), Vec::new());
                (Node::While(Box::new(condition), self.boxed(body)), redirects)
            }
            NodeKind::For { var, words, body, redirects } => {
                let words = self.words(words.as_deref().unwrap_or_default());
                (Node::For(self.name(var), words, self.boxed(body)), redirects)
            }
            NodeKind::Select { var, words, body, redirects } => {
                let choices = self.words(words.as_deref().unwrap_or_default()).into_iter().flatten().collect();
                let chosen = vec![Part::Opaque(choices, Quoting::Bare)];
                (Node::For(self.name(var), vec![chosen], self.boxed(body)), redirects)
            }
            NodeKind::Case { word, patterns, redirects } => {
                let arm = |arm: &rable::CasePattern| Arm {
                    patterns: self.words(&arm.patterns),
                    body: self.optional(arm.body.as_ref()),
                    falls_through: arm.terminator.ends_with('&'),
                };
                let arms = patterns.iter().map(arm).collect();
                (Node::Case(self.word(word), arms), redirects)
            }
            _ => (Node::Sequence(Vec::new()), &[]),
        }
    }

    fn list(&mut self, list: &rable::Node) -> Node {
        let (mut nodes, mut chain, mut operator) = (Vec::new(), Vec::new(), AndOr::And);
        for (node, after) in flatten(list) {
            chain.push((operator, self.node(node)));
            operator = if after == Some(ListOperator::Or) { AndOr::Or } else { AndOr::And };
            match after {
                Some(ListOperator::And | ListOperator::Or) => {}
                Some(ListOperator::Background) => {
                    nodes.push(Node::Background(Box::new(Node::Chain(std::mem::take(&mut chain)))));
                }
                _ if chain.len() == 1 => nodes.extend(chain.pop().map(|(_, node)| node)),
                _ => nodes.push(Node::Chain(std::mem::take(&mut chain))),
            }
        }
        sequence(nodes)
    }

    fn branches(&mut self, first: &rable::Node) -> Node {
        let (mut branches, mut next) = (Vec::new(), Some(first));
        while let Some(NodeKind::If { condition, then_body, else_body, redirects }) = next.map(|node| &node.kind) {
            if !branches.is_empty() && !redirects.is_empty() {
                break;
            }
            branches.push((self.node(condition), self.node(then_body)));
            next = else_body.as_deref();
        }
        Node::If(branches, Box::new(self.optional(next)))
    }

    fn redirects(&mut self, nodes: &[rable::Node]) -> Vec<Redirect> {
        let redirect = |node: &rable::Node| {
            let NodeKind::Redirect { op, target, fd, .. } = &node.kind else { return None };
            let kind = match op.as_str() {
                "<" => RedirectKind::From,
                "<<<" => RedirectKind::Text,
                "<&" | ">&" => RedirectKind::Duplicate,
                ">>" | "&>>" | "<>" => RedirectKind::Append,
                _ => RedirectKind::To,
            };
            let fd = if *fd < 0 { i32::from(!op.starts_with('<')) } else { *fd };
            Some(Redirect { fd, kind, target: self.word(target) })
        };
        nodes.iter().filter_map(redirect).collect()
    }
}
