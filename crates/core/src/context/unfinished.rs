//! Tells a chat's new session of the work that the chat has left unfinished. Finding that takes a
//! look at each worktree, so it is done at a turn's start and kept for the turn's requests.

use sys::{Result, files};

use crate::session::{self, Session};
use crate::work::overview;

const FILE: &str = "unfinished.txt";
const MOST_LINES: usize = 10;

pub(crate) fn refresh(session: &Session) -> Result<()> {
    if session::chat().is_none() || session.is_subagent() {
        return Ok(());
    }
    let (setup, chat) = (&session.setup, session::chat_mark());
    let projects = crate::worktree::Worktree::project_ids(setup).filter(|id| setup.project(id).is_some());
    let of_project = |id: String| {
        let lines = overview::unfinished(setup, &id, &|worktree| worktree.record.chat == chat);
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
    session::chat()?;
    if !session.own_file(FILE).exists() {
        refresh(session).ok()?;
    }
    std::fs::read_to_string(session.own_file(FILE)).ok().filter(|text| !text.is_empty())
}
