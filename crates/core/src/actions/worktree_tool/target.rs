//! Finds the worktree that a name means.

use sys::{Error, Result, paths, text};

use super::overview::worktrees_of;
use crate::model::chat;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::session::Session;
use crate::worktree::name;

/// Returns it, and whether it is the one that the session holds.
pub(crate) fn find(context: &Context, session: Option<&Session>, given: Option<&str>) -> Result<(Worktree, bool)> {
    let bound = session.map(Session::ready).transpose()?.flatten();
    let given = given.map(str::trim).filter(|given| !given.is_empty());
    let found = match (given, &bound, session) {
        (Some(given), ..) => by_name(context, session.is_some(), given)?,
        (None, Some(bound), _) => bound.worktree.clone(),
        (None, None, Some(_)) => {
            return Err(
                Error::input("this session is in no project").hint("Call switch_project, or give a worktree's name")
            );
        }
        (None, None, None) => around_current_folder(context)?,
    };
    match bound.filter(|bound| bound.worktree.workdir == found.workdir) {
        Some(bound) => bound.loss.map_or(Ok((found, true)), |loss| Err(loss.error(&bound.worktree))),
        None => Ok((found, false)),
    }
}

fn all(context: &Context) -> impl Iterator<Item = Worktree> {
    Worktree::project_ids(context).flat_map(|id| worktrees_of(context, &id))
}

fn around_current_folder(context: &Context) -> Result<Worktree> {
    let here = paths::resolve(&std::env::current_dir().unwrap_or_default());
    let found = all(context).find(|worktree| here.starts_with(paths::resolve(&worktree.workdir)));
    found.ok_or_else(|| {
        Error::input("this folder is in no worktree").hint("Give one's name; `opencode-relay list` shows them")
    })
}

fn by_name(context: &Context, is_for_agent: bool, given: &str) -> Result<Worktree> {
    let in_project = given.split_once('/').filter(|(id, _)| Worktree::project_ids(context).any(|known| known == *id));
    let wanted = name::tidy(in_project.map_or(given, |(_, name)| name), &context.config.worktree.branch_prefix.0)?
        .to_lowercase();
    let mut visible: Vec<_> = in_project.map_or_else(|| all(context).collect(), |(id, _)| worktrees_of(context, id));
    visible.retain(|worktree| !is_for_agent || chat::may_see(context, worktree));

    let mut matches: Vec<_> = visible.iter().filter(|worktree| worktree.name.to_lowercase() == wanted).collect();
    // An unnamed worktree has a long id for a name, of which a person types only the start.
    if matches.is_empty() && wanted.starts_with("ses") && wanted.len() >= 6 {
        matches.extend(visible.iter().filter(|worktree| worktree.name.to_lowercase().starts_with(&wanted)));
    }
    let labels = |worktrees: &mut dyn Iterator<Item = &Worktree>| {
        text::some_of(&worktrees.map(Worktree::label).collect::<Vec<_>>(), 10)
    };
    match matches[..] {
        [only] => Ok(only.clone()),
        [] if visible.is_empty() => Err(Error::input(format!("no worktree is named {given:?}, and there are none"))),
        [] => Err(Error::input(format!("no worktree is named {given:?}"))
            .hint(format!("There are: {}", labels(&mut visible.iter())))),
        _ => Err(Error::input(format!("{given:?} could mean {}", labels(&mut matches.iter().copied())))
            .hint("Give one of those")),
    }
}
