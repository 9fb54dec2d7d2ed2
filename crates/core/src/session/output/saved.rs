//! The whole of each shortened output, and the tally of what shortening has saved.
//!
//! Both are in the root session's part of the state folder. The policy lets that session, and no other, read its outputs.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use sys::{Result, files, os, paths};

use crate::model::context::Context;
use crate::session::Session;
use crate::session::binding::SESSIONS;

const FOLDER: &str = "output";
const TALLY: &str = "output-tally";
const REQUESTS: &str = "output-requests";
const LAST_SWEEP: &str = "output-swept";
const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn folder(session: &Session) -> PathBuf {
    session.family_file(FOLDER)
}

/// Every session's folder, as opencode's permission rules spell it.
pub(crate) fn permission_patterns(context: &Context) -> [String; 2] {
    let sessions = context.state(SESSIONS);
    [paths::resolve(&sessions), sessions]
        .map(|sessions| sessions.join("*").join(FOLDER).join("*").display().to_string())
}

/// Named by its content, so that the same output is always shortened to the same text.
pub(super) fn file_for(session: &Session, output: &str) -> PathBuf {
    folder(session).join(format!("{:012x}.txt", xxh3_64(output.as_bytes()) >> 16))
}

pub(super) fn save(session: &Session, file: &std::path::Path, output: &str) -> Result<()> {
    session.context.secure_state()?;
    sweep(&session.context);
    files::replace(file, output, 0o600)
}

/// Removes every session's expired outputs, at most once an hour.
pub(crate) fn sweep(context: &Context) {
    let marker = context.state(LAST_SWEEP);
    if context.clock.age(&marker).is_some_and(|age| age < HOUR) || files::write(&marker, "").is_err() {
        return;
    }
    // A day at least, or a file could go before the agent has read it.
    let limit = HOUR * 24 * context.config.output.keep_days.max(1);
    let outputs =
        files::entries(&context.state(SESSIONS)).flat_map(|session| files::entries(&session.path().join(FOLDER)));
    for file in outputs.filter(|entry| !files::is_folder(entry)).map(|entry| entry.path()) {
        if context.clock.age(&file).is_some_and(|age| age > limit) {
            _ = files::remove(&file);
        }
    }
}

/// In bytes.
#[derive(Default)]
pub(crate) struct Tally {
    pub outputs: usize,
    pub before: u64,
    pub after: u64,
}

/// Each request repeats the one before it, so the last line tells what references save. Replacing a file would wait for the disk.
pub(super) fn record_request(session: &Session, &Tally { outputs, before, after }: &Tally) {
    let file = session.own_file(REQUESTS);
    if files::exists(&file) || outputs > 0 && session.context.secure_state().is_ok() {
        append(&file, &format!("{outputs} {before} {after}\n"));
    }
}

pub(crate) fn last_request(session: &Session) -> Tally {
    let text = std::fs::read_to_string(session.own_file(REQUESTS)).unwrap_or_default();
    let figures = text.lines().next_back().unwrap_or_default().split(' ').flat_map(str::parse);
    match figures.collect::<Vec<u64>>()[..] {
        [outputs, before, after] if outputs > 0 => Tally { outputs: outputs as usize, before, after },
        _ => Tally::default(),
    }
}

pub(super) fn count(session: &Session, before: usize, after: usize) {
    append(&session.family_file(TALLY), &format!("{before} {after}\n"));
}

/// One short append, so that concurrent calls need no lock.
fn append(file: &std::path::Path, line: &str) {
    let opened = files::in_parent(file, || os::with_mode(0o600).append(true).create(true).open(file));
    _ = opened.and_then(|mut tally| tally.write_all(line.as_bytes()));
}

pub(crate) fn tally(session: &Session) -> Tally {
    let text = std::fs::read_to_string(session.family_file(TALLY)).unwrap_or_default();
    let entries = text.lines().filter_map(|line| {
        let (before, after) = line.split_once(' ')?;
        Some((before.parse::<u32>().ok()?, after.parse::<u32>().ok()?))
    });
    entries.fold(Tally::default(), |sum, (before, after)| Tally {
        outputs: sum.outputs + 1,
        before: sum.before + u64::from(before),
        after: sum.after + u64::from(after),
    })
}
