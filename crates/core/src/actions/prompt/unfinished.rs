//! Tells a chat's new session of the work that the chat has left unfinished. Finding that takes a
//! look at each worktree, so it is done at a turn's start and kept for the turn's requests.

use sys::{Result, files};

use crate::actions::worktree_tool::overview;
use crate::model::chat;
use crate::session::Session;

const FILE: &str = "unfinished.txt";
const MOST_LINES: usize = 10;

pub(crate) fn refresh(session: &Session) -> Result<()> {
    if chat::chat(&session.context.env).is_none() || session.is_subagent() {
        return Ok(());
    }
    let (context, chat) = (&session.context, chat::chat_mark(&session.context.env));
    let projects = crate::model::worktree::Worktree::project_ids(context).filter(|id| context.project(id).is_some());
    let of_project = |id: String| {
        let lines = overview::unfinished(context, &id, &|worktree| worktree.record.chat == chat);
        lines.into_iter().map(move |line| format!("\n- project {id}, worktree {line}"))
    };
    let lines: String = projects.flat_map(of_project).take(MOST_LINES).collect();
    let heading = if lines.is_empty() {
        ""
    } else {
        "This chat has unfinished work, which switch_project resumes when given the worktree:"
    };
    files::write_if_changed(&session.own_file(FILE), format!("{heading}{lines}"))
}

pub(super) fn text(session: &Session) -> Option<String> {
    chat::chat(&session.context.env)?;
    if !session.own_file(FILE).exists() {
        refresh(session).ok()?;
    }
    std::fs::read_to_string(session.own_file(FILE)).ok().filter(|text| !text.is_empty())
}
