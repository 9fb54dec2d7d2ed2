//! Read before edit: a file that someone else has changed is not edited until the session has seen that.
//!
//! Each file that a session touches is followed by its content's hash, and `authorship` says who changed it.

pub(crate) mod effects;
mod ledger;
pub(crate) mod unread;
pub(crate) mod view;
pub(crate) mod watched;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use sys::os::Stat;
use sys::{paths, text};

use super::{Session, running_turn};
use crate::model::config::ReadBeforeEdit;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::authorship::{Author, Authors, LoggedCall, time_of};
use crate::worktree::checkpoint::contents::Contents;
use crate::worktree::checkpoint::{self, Settled};
use ledger::{Content, Ledger, Whose, with_ledger};
use view::{Intent, Lines, View};

pub(crate) const LEDGER_FOLDER: &str = "seen";
const TIME_FOR_A_SAVE: Duration = Duration::from_secs(1);
const NAMES_IN_NOTICE: usize = 15;

/// The read check for one session.
pub(crate) struct Edits<'a> {
    session: &'a Session,
    worktree: Option<&'a Worktree>,
    authors: OnceCell<Authors>,
}

impl<'a> Edits<'a> {
    /// `None` if the check is off.
    pub fn of(session: &'a Session, worktree: Option<&'a Worktree>) -> Option<Self> {
        are_followed(&session.context).then_some(Self { session, worktree, authors: OnceCell::new() })
    }

    fn authors(&self) -> &Authors {
        self.authors.get_or_init(|| {
            let log = self.session.log(self.worktree);
            Authors::read(log.clone()).unwrap_or_else(|error| {
                tracing::warn!(%error, "every change counts as someone else's");
                Authors::unknown(log)
            })
        })
    }

    fn is_own(&self, call: &LoggedCall) -> bool {
        call.session.as_ref() == Some(&self.session.root)
    }

    /// Of a file's latest change. One that is gone has only its folder's time.
    fn whose(&self, path: &Path) -> Whose {
        let stat = path.ancestors().find_map(|known| Stat::of(known).ok()?).unwrap_or_default();
        match self.authors().of_change(path, time_of(stat.changed_at())) {
            Author::Call(call) if self.is_own(call) => Whose::Own,
            Author::Job => Whose::Own,
            _ => {
                // A scan has to record this version first, or undo would also revert the user's change.
                running_turn::require_scan(self.session);
                Whose::Others
            }
        }
    }

    /// Whether one of the session's commands made the file, and nobody has changed it since.
    fn has_made(&self, path: &Path, metadata: &std::fs::Metadata) -> bool {
        let changed = Stat::from(metadata).changed_at();
        let is_commands = |time| {
            self.authors().call_at(path, time_of(time)).is_some_and(|call| self.is_own(call) && call.files.is_none())
        };
        is_commands(changed) && is_commands(metadata.created().unwrap_or(changed))
    }

    /// A subagent's view stands in where the session has none of its own, and the other way round.
    fn view(&self, ledger: &Ledger, path: &Path) -> Option<View> {
        let views = &ledger.entries.get(path)?.views;
        let best = || views.values().find(|view| **view == View::Current).or_else(|| views.values().next());
        views.get(&self.session.id).or_else(best).cloned()
    }

    fn set_view(&self, ledger: &mut Ledger, path: &Path, view: View) {
        match ledger.entries.get(path).cloned() {
            Some(mut entry) => {
                entry.views.insert(self.session.id.clone(), view);
                ledger.put(path, Some(entry));
            }
            None => ledger.start(path, &self.session.id, view),
        }
    }

    /// The view of a file as it is now, be it followed or not.
    fn present_view(&self, ledger: &mut Ledger, path: &Path) -> View {
        ledger.refresh(path, || self.whose(path));
        self.view(ledger, path).unwrap_or_else(|| self.first_view(ledger, path))
    }

    /// For a file that is not followed yet. In a worktree, the checkpoints know who changed it.
    fn first_view(&self, ledger: &Ledger, path: &Path) -> View {
        let Ok(metadata) = path.metadata() else { return View::Current };
        let known = self.worktree.and_then(|worktree| {
            let name = paths::to_bytes(path.strip_prefix(paths::resolve(&worktree.workdir)).ok()?).into_owned();
            let snapshot = checkpoint::last_snapshot(worktree)?;
            Some((worktree, snapshot.file(&name).cloned(), snapshot.could_have(&name)))
        });
        if let Some((_, None, true)) = known
            && metadata.is_file()
            && self.whose(path) == Whose::Others
        {
            return View::stale(None);
        }
        if let Some((worktree, Some(file), _)) = known {
            let (stat, contents) = (Stat::from(&metadata), Contents::of(worktree));
            let changed_in_this_turn = || {
                file.fingerprint != checkpoint::snapshot::fingerprint(&stat)
                    && contents.look_at(path, &stat).id != file.version.id
                    && self.whose(path) == Whose::Others
            };
            let just_now = changed_in_this_turn().then_some(Some(file.version));
            let before = file.before_users_change.as_deref().copied().or(just_now);
            // A change of mode alone, or a change that was reverted, does not count.
            if let Some(before) =
                before.filter(|before| before.is_none_or(|before| before.id != contents.look_at(path, &stat).id))
            {
                let earlier = before.and_then(|before| contents.read(&contents.repositories(), before));
                return View::stale(earlier.map(|bytes| {
                    ledger.keep(&bytes, xxh3_64(&bytes));
                    xxh3_64(&bytes)
                }));
            }
        }
        if self.has_made(path, &metadata) { View::Current } else { View::Unseen }
    }

    /// Why the change may not be made, if it may not. `path` has its links resolved.
    pub fn objection(&self, spelt: &Path, path: &Path, intent: &Intent) -> Option<String> {
        with_ledger(self.session, |ledger| {
            let view = self.present_view(ledger, path);
            if view == View::Current || view == View::Unseen && *intent != Intent::Overwrite {
                return None;
            }
            let shown = spelt.display();
            let Some(now) = Content::of(path) else {
                // A deleted file cannot be read, so one refusal is enough.
                let was_followed = ledger.entries.contains_key(path) && view.is_stale();
                ledger.put(path, None);
                return was_followed.then(|| {
                    format!(
                        "Someone else has deleted {shown} since you last read it. If it should exist, write it again."
                    )
                });
            };
            if view.permits(intent, &now.bytes)
                && (!now.bytes.is_empty() || path.metadata().is_ok_and(|file| file.len() == 0))
            {
                return None;
            }
            if !view.is_stale() {
                return Some(format!(
                    "{shown} exists, and you have not read it as it is now. Read it first, so that nothing in it is lost."
                ));
            }
            let earlier = ledger.earlier(&view);
            let unread = view.unread(earlier.as_deref(), &now.bytes);
            let span = unread.first().zip(unread.last()).filter(|_| earlier.is_some());
            let place = span
                .map(|(first, last)| match (first.start + 1, last.end) {
                    (first, last) if first >= last => format!(" (at least line {first})"),
                    (first, last) => format!(" (at least lines {first} to {last})"),
                })
                .unwrap_or_default();
            let diff = earlier
                .and_then(|earlier| view::short_diff(&earlier, &now.bytes))
                .map(|diff| format!(" What changed:\n{diff}"));
            Some(format!(
                "Someone else has changed {shown}. Read the file{place} before you edit it, and keep their changes.{}",
                diff.unwrap_or_default()
            ))
        })
    }

    /// The session was shown these lines of a file, or all of it.
    pub fn shown(&self, path: &Path, lines: Option<Lines>) {
        with_ledger(self.session, |ledger| {
            let mut view = self.present_view(ledger, path);
            let now = view.is_stale().then(|| Content::of(path)).flatten().map(|now| now.bytes).unwrap_or_default();
            view.show(lines, ledger.earlier(&view).as_deref(), &now);
            self.set_view(ledger, path, view);
        });
    }

    /// A file tool of the session's has changed the file.
    pub fn changed(&self, path: &Path, intent: &Intent) {
        with_ledger(self.session, |ledger| {
            ledger.refresh(path, || Whose::Own);
            let unread = self.view(ledger, path).filter(|view| view.is_stale() && *intent != Intent::Overwrite);
            if path.exists() {
                self.set_view(ledger, path, unread.unwrap_or(View::Current))
            } else {
                ledger.put(path, None)
            }
        });
    }

    /// Records what has changed so far, so that none of it is credited to the coming command.
    pub fn before_command(&self, targets: &[PathBuf]) {
        with_ledger(self.session, |ledger| {
            ledger.refresh_all(|path| self.whose(path));
            for path in
                targets.iter().filter(|path| path.is_file() && !ledger.entries.contains_key(*path)).collect::<Vec<_>>()
            {
                let view = self.first_view(ledger, path);
                self.set_view(ledger, path, view);
            }
        });
    }

    /// `made` are those of the command's plain targets that did not exist before it.
    pub fn after_command(&self, call: &LoggedCall, made: &[PathBuf]) {
        with_ledger(self.session, |ledger| {
            let changed = ledger.refresh_all(|_| Whose::Own);
            // A person may have saved during a long command. Only a whole `write` could lose that unseen.
            let is_long = Duration::from_nanos(call.end.saturating_sub(call.start)) >= TIME_FOR_A_SAVE;
            for path in changed
                .iter()
                .filter(|path| is_long && self.view(ledger, path) == Some(View::Current))
                .collect::<Vec<_>>()
            {
                self.set_view(ledger, path, View::Unseen);
            }
            // A file that was only moved there is older than the command.
            let is_new = |path: &&PathBuf| {
                path.metadata()
                    .is_ok_and(|file| file.is_file() && !file.created().is_ok_and(|born| time_of(born) < call.start))
            };
            made.iter().filter(is_new).for_each(|path| self.set_view(ledger, path, View::Current));
        });
    }

    /// At a turn's start: looks at the followed and the watched files, and says once which of them have changed.
    pub fn notice(&self, settled: &Settled) -> Option<String> {
        let (session, guard) = (self.session, &self.session.context.config.guard);
        let base = session.base(self.worktree);
        let globs = guard.watched_files.iter().map(|glob| glob.0.as_str());
        let watched = watched::search(globs, base, &session.context.home).unwrap_or_else(|error| {
            session.leave_notes(&[format!("guard.watched_files is not being followed: {error}")]);
            watched::Found::default()
        });
        if watched.is_cut_short {
            tracing::warn!("guard.watched_files matches too many files, and the rest is not watched");
        }
        let (root, policy) = (
            paths::resolve(base),
            crate::access::policy::Policy::new(&session.context, &session.directory, self.worktree),
        );
        let is_readable = |path: &PathBuf| policy.file_tools_may_read(policy.zone(path));
        let mut changed: BTreeSet<_> =
            settled.changed_by_user.iter().map(|path| root.join(paths::from_bytes(path))).collect();

        with_ledger(session, |ledger| {
            ledger.compact();
            ledger.refresh_all(|path| self.whose(path));
            for path in watched
                .files
                .into_iter()
                .filter(|path| !ledger.entries.contains_key(path) && is_readable(path))
                .collect::<Vec<_>>()
            {
                let view = self.first_view(ledger, &path);
                self.set_view(ledger, &path, view);
            }
            // Those in another worktree wait until the session is back there.
            let untold = ledger.entries.iter().filter(|(path, entry)| !entry.is_told && is_readable(path));
            for (path, mut entry) in untold.map(|(path, entry)| (path.clone(), entry.clone())).collect::<Vec<_>>() {
                changed.extend(entry.views.get(&session.id).is_some_and(View::is_stale).then(|| path.clone()));
                entry.is_told = true;
                ledger.put(&path, Some(entry));
            }
        });
        let name = |path: &PathBuf| {
            format!("{}{}", paths::below(path, &root).display(), if path.exists() { "" } else { " (deleted)" })
        };
        let names: Vec<_> = changed.iter().map(name).collect();
        users_changes_note(&session.context, &names)
    }
}

fn are_followed(context: &Context) -> bool {
    context.config.guard.enabled && context.config.guard.read_before_edit != ReadBeforeEdit::Off
}

pub(crate) fn users_changes_note(context: &Context, names: &[impl std::fmt::Display]) -> Option<String> {
    (are_followed(context) && context.config.guard.instruct_required_reads && !names.is_empty()).then(|| {
        let names = text::some_of(names, NAMES_IN_NOTICE);
        format!("Since your last turn the user has changed: {names}. Read a file before you edit it.")
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
