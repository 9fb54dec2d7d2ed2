//! What the process serves: a chat, or a person at a terminal.

use sys::{Env, Error, Result};

use super::context::Context;
use super::variables::WORKTREE_VARIABLE;
use super::worktree::Worktree;

/// The key of the chat that this process serves, if a chat bridge started it.
pub(crate) fn chat(env: &Env) -> Option<String> {
    env.filled("CC_SESSION_KEY")
}

/// The key names a person, and other agents can read a worktree's record.
pub(crate) fn chat_mark(env: &Env) -> Option<String> {
    chat(env).map(|key| format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(key)))
}

/// A terminal session sees every worktree, and a chat its own.
pub(crate) fn may_see(context: &Context, worktree: &Worktree) -> bool {
    context.config.worktree.share_between_chats
        || chat_mark(&context.env).is_none_or(|mark| worktree.record.chat == Some(mark))
}

/// The command line gives a person rights that an agent lacks, such as merging. This keeps agents out where no sandbox
/// does.
pub(crate) fn require_person(env: &Env) -> Result<()> {
    match env.get(WORKTREE_VARIABLE) {
        Some(_) => Err(Error::input("this command is for the user, at a terminal")
            .hint("An agent has the plugin's own tools for it")),
        None => Ok(()),
    }
}
