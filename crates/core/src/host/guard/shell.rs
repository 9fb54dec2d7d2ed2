//! Shell commands. The kernel enforces the policy; this gives early refusals for what is plain from
//! the text, and covers what the back end in use cannot.

use std::path::{Path, PathBuf};

use bash::{How, Reading, Start, Touch, Unreadable};
use relay_sandbox::Backend;
use sys::{Result, paths};

use super::{Judge, shared_git};
use crate::access::policy::{Policy, Zone};
use crate::access::sandbox::launcher;
use crate::actions::activity::{CallEffect, Command};
use crate::model::tool_call::ToolCall;
use crate::session::read_check::effects;
use crate::session::{Bound, Session};

pub(super) fn judge(judge: &mut Judge, call: &ToolCall) -> Result<()> {
    let session = judge.session;
    let backend = session.sandbox().backend()?;
    if let Some(link) = session.shell.as_ref().filter(|link| !link.exists()) {
        launcher::refresh(&session.context, &session.directory, link)?;
    }
    let folder = judge.folder_argument(call, "workdir");
    // An unbound session that was started in a main copy may run commands there, which can only read it.
    let is_default = judge.bound.is_none() && call.text("workdir").is_none();
    if !is_default || backend.is_none() {
        check(judge, &Touch { path: folder.clone(), how: How::Enter, recursive: false }, backend);
    }

    let text = call.text("command").unwrap_or_default();
    judge.effect = CallEffect::Command(Command::default());
    match read(session, judge.bound, &folder, text) {
        Ok(reading) => {
            reading.touches.iter().for_each(|touch| check(judge, touch, backend));
            shared_git::judge(judge, &reading.git);
            let targets: Vec<_> = effects::written(&reading).collect();
            // opencode 2 can run a whole command in the background, for hours. A file that exists already may be
            // saved by the user meanwhile, so only the new ones count as the job's.
            let job = match call.args.get("background").is_some_and(|flag| flag == true) {
                true => Some(targets.iter().filter(|target| !target.exists()).cloned().collect()),
                false => reading.job.as_ref().map(|files| files.iter().map(|file| paths::resolve(file)).collect()),
            };
            judge.effect = match reading.may_write {
                true => CallEffect::Command(Command { targets, job, unread: Vec::new() }),
                false => CallEffect::Nothing,
            };
            judge.reading = reading;
        }
        Err(cause) if backend.is_none() => judge.object(format!(
            "With no kernel sandbox a command has to be checked by its text, and {cause}. Correct it, or split it up."
        )),
        Err(_) => tracing::debug!("an unreadable command is left to the sandbox"),
    }
    Ok(())
}

/// Reads a command as the session would run it in `folder`.
pub(super) fn read(
    session: &Session,
    bound: Option<&Bound>,
    folder: &Path,
    text: &str,
) -> std::result::Result<Reading, Unreadable> {
    let variable = |name: &str| Bound::variable(&session.context.env, bound, name);
    bash::read(text, &Start { cwd: folder, home: &session.context.home, variable: &variable })
}

pub(super) fn is_left_to_the_kernel(path: &Path) -> bool {
    path.starts_with("/dev") || path.starts_with("/proc")
}

/// Removing a link does not touch what it leads to.
pub(super) fn locate<'a>(policy: &'a Policy, Touch { path, how, .. }: &Touch) -> (PathBuf, Zone<'a>) {
    if *how == How::Unlink && !path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        let entry = paths::resolve_parent(path);
        let zone = policy.zone(&entry);
        (entry, zone)
    } else {
        policy.locate(path)
    }
}

pub(super) fn check(judge: &mut Judge, touch @ Touch { path, how, recursive }: &Touch, backend: Option<Backend>) {
    if judge.objection.is_some() || is_left_to_the_kernel(path) {
        return;
    }
    let policy = &judge.policy;
    let (real, zone) = locate(policy, touch);
    let is_complete = matches!(backend, Some(Backend::Namespace | Backend::Seatbelt));
    let is_refused = match (how, zone) {
        (_, Zone::Own | Zone::Open) => false,
        (_, Zone::Hidden(_)) => true,
        (How::Enter, _) => !policy.file_tools_may_read(zone),
        (How::Run, Zone::OtherWorktree) => !is_complete,
        (How::Run, _) => zone.is_main_copy(),
        // A link that the user put into the worktree, to `.env` for instance, is there to be read.
        (How::List | How::Read | How::Print, Zone::MainCopy(_)) => {
            policy.zone(&paths::resolve_parent(path)) != Zone::Own
        }
        (How::List | How::Read | How::Print, _) => zone == Zone::Workspace && *recursive,
        // The kernel decides these better: the command may well expect the failure.
        (How::Write | How::Unlink, Zone::Outside | Zone::Readable) => backend.is_none(),
        (How::Modes, Zone::Outside | Zone::Readable) => !is_complete,
        (How::Write | How::Unlink | How::Modes, _) => true,
    };
    let objection = if is_refused {
        Some(policy.explain(&paths::normalize(path), &real, zone))
    } else if !recursive || zone == Zone::Own && *how != How::Unlink && backend.is_some() {
        None
    } else if how.changes() {
        let is_worktree = *how == How::Unlink && judge.bound.is_some() && real == paths::resolve(judge.base);
        let guarded = (zone != Zone::Own)
            .then(|| policy.guarded_below(&real))
            .flatten()
            .filter(|_| *how != How::Write || backend.is_none());
        match guarded {
            Some(inner) => Some(format!(
                "{} holds {}, which is protected. Name what is meant more narrowly.",
                real.display(),
                inner.display()
            )),
            None => is_worktree.then(|| {
                format!("{} is this session's worktree. cleanup_worktrees removes it safely.", real.display())
            }),
        }
    } else {
        let is_exposed = backend.is_none() && *how != How::List && policy.hides_something_in(&real);
        is_exposed.then(|| {
            format!(
                "{} holds something that guard.deny_paths hides. Use the grep tool, or a narrower folder.",
                real.display()
            )
        })
    };
    if let Some(reason) = objection {
        judge.object(reason);
    }
}
