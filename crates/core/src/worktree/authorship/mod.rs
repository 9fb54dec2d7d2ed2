//! Who changed a file. Checkpoints, read before edit and cleanup all ask here.
//!
//! A change is the agent's if one of its calls was running at the file's time, or if one of its background jobs is
//! known to write that file. Any other change is the user's: if that is wrong, nothing is destroyed.

mod first_format;
mod log;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use sys::jobs::Jobs;
use sys::{Result, paths};

use crate::model::variables::WORKTREE_VARIABLE;
use log::Line;

pub(crate) use first_format::take_over_killed_turn;
pub(crate) use log::{HEARTBEAT, Head, Log, LoggedCall, Now, Time, TurnLabel, time_of};

const MOST_LINES: usize = 700;
const CALLS_KEPT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author<'a> {
    Call(&'a LoggedCall),
    Job,
    User,
}

/// The log as it stood when it was read.
pub(crate) struct Authors {
    log: Log,
    line_count: usize,
    /// Oldest first.
    calls: Vec<LoggedCall>,
    /// The id and end of each call that is over, though the log does not say so yet.
    cut_off: Vec<(u64, Time)>,
    /// The start, the files and, once it is known, the end of each.
    jobs: Vec<(Time, Vec<String>, Option<Time>)>,
    last_scan: Now,
    running: OnceCell<Jobs>,
}

impl Authors {
    pub fn read(log: Log) -> Result<Self> {
        let first = Self::from_lines(log.lines()?, log);
        let open: Vec<_> = first.calls.iter().filter(|call| call.last_sign.is_some()).map(|call| call.id).collect();
        if open.is_empty() || first.log.has_running_calls() {
            return Ok(first);
        }
        // One of them may have logged its end just before the lock was tested.
        let mut all = Self::from_lines(first.log.lines()?, first.log);
        for call in all.calls.iter_mut().filter(|call| open.contains(&call.id)) {
            if let Some(last_sign) = call.last_sign.take() {
                call.end = all.log.end_of_cut_off(call, last_sign);
                all.cut_off.push((call.id, call.end));
            }
        }
        Ok(all)
    }

    /// Every change is then the user's.
    pub fn unknown(log: Log) -> Self {
        Self::from_lines(Vec::new(), log)
    }

    fn from_lines(lines: Vec<Line>, log: Log) -> Self {
        let (calls, cut_off, jobs, last_scan, running) = Default::default();
        let (mut all, mut places) =
            (Self { log, line_count: lines.len(), calls, cut_off, jobs, last_scan, running }, HashMap::new());
        for line in lines {
            match line {
                Line::Call(call) => {
                    places.insert(call.id, all.calls.len());
                    all.calls.push(call);
                }
                Line::Alive(id, time) => {
                    places.get(&id).into_iter().for_each(|place| all.calls[*place].seen_running(time))
                }
                Line::Until(id, end) => {
                    if let Some(place) = places.get(&id) {
                        (all.calls[*place].end, all.calls[*place].last_sign) = (end, None);
                    }
                }
                Line::Left(id, left) => {
                    if let Some(place) = places.get(&id) {
                        all.calls[*place].left = left;
                    }
                }
                Line::Heads(id, heads) => {
                    if let Some(place) = places.get(&id) {
                        all.calls[*place].heads = heads;
                    }
                }
                Line::Job(start, files) => all.jobs.push((start, files, None)),
                Line::JobsOver(time) => all.jobs.iter_mut().for_each(|(.., end)| _ = end.get_or_insert(time)),
                Line::Scanned(now) => all.last_scan = now,
            }
        }
        all
    }

    /// Of a file whose time of change is known. Paths have their links resolved.
    pub fn of_change(&self, path: &Path, time: Time) -> Author<'_> {
        match self.call_at(path, time) {
            // A server goes on logging during later commands.
            Some(call) if !call.names(path) && self.is_logged_jobs(path, call.start.saturating_sub(1)) => Author::Job,
            Some(call) => Author::Call(call),
            None if self.is_jobs(path, time) => Author::Job,
            None => Author::User,
        }
    }

    pub fn call_at(&self, path: &Path, time: Time) -> Option<&LoggedCall> {
        self.calls.iter().rfind(|call| (call.start..call.end).contains(&time) && call.reaches(path))
    }

    /// Of a change since the last scan that happened at `latest` or before. A deletion has only its folder's time.
    pub fn of_change_before(&self, path: &Path, latest: Time) -> Author<'_> {
        match self.since_last_scan().rfind(|call| call.start <= latest && call.reaches(path)) {
            Some(call) => Author::Call(call),
            None => self.of_change(path, latest),
        }
    }

    /// Of a file that a scan has found changed. It keeps an older time if its folder was renamed.
    pub fn of_scanned(&self, path: &Path, time: Time) -> Author<'_> {
        if time < self.last_scan.floor { self.of_change_before(path, Time::MAX) } else { self.of_change(path, time) }
    }

    pub fn since_last_scan(&self) -> impl DoubleEndedIterator<Item = &LoggedCall> {
        self.calls.iter().filter(|call| call.end > self.last_scan.ceiling)
    }

    fn running(&self) -> &Jobs {
        self.running.get_or_init(|| {
            let entry = |workdir: &Path| [WORKTREE_VARIABLE.as_bytes(), b"=", &paths::to_bytes(workdir)].concat();
            self.log.workdir.as_deref().map(|workdir| Jobs::with_variable(&entry(workdir))).unwrap_or_default()
        })
    }

    fn is_jobs(&self, path: &Path, time: Time) -> bool {
        self.is_logged_jobs(path, time)
            || is_log(path) && self.running().is_any_running
            || self.running().writing.contains(path)
    }

    fn is_logged_jobs(&self, path: &Path, time: Time) -> bool {
        let mut at_that_time =
            self.jobs.iter().filter(|(start, _, end)| (*start..end.unwrap_or(Time::MAX)).contains(&time));
        at_that_time.any(|(_, files, _)| is_log(path) || files.iter().any(|file| Path::new(file) == path))
    }

    /// The last turn that left a job running.
    pub fn turn_of_last_job(&self) -> Option<&TurnLabel> {
        self.calls.iter().rfind(|call| self.jobs.iter().any(|(start, ..)| *start == call.start))?.turn.as_ref()
    }

    /// Notes a scan that began at `began`, and what the jobs are doing, since their last writes are found after their end.
    pub fn note_scan(self, began: Now) -> Result<()> {
        let ends = self.cut_off.iter().map(|(id, end)| Line::Until(*id, *end));
        let mut lines: Vec<_> = ends.chain([Line::Scanned(began)]).collect();
        let open = || self.jobs.iter().filter(|(.., end)| end.is_none());
        let is_command_running = self.calls.iter().any(|call| call.end > began.ceiling);
        if !is_command_running && (open().next().is_some() || self.running.get().is_some()) {
            let (running, root) = (self.running(), self.log.workdir.as_deref().map(paths::resolve).unwrap_or_default());
            let written =
                running.writing.iter().filter(|file| file.starts_with(&root)).map(|file| file.display().to_string());
            let unknown: Vec<_> = written.filter(|file| !open().any(|(_, files, _)| files.contains(file))).collect();
            match (running.is_any_running, open().next()) {
                (false, Some(_)) => lines.push(Line::JobsOver(self.log.now().ceiling)),
                (true, known) if known.is_none() || !unknown.is_empty() => lines.push(Line::Job(began.floor, unknown)),
                _ => {}
            }
        }
        self.log.append(lines)?;
        if self.line_count > MOST_LINES { Self::read(self.log)?.shorten() } else { Ok(()) }
    }

    /// Drops the oldest calls that the checkpoints have taken in, and every line that a later one outdates.
    pub fn shorten(self) -> Result<()> {
        if self.line_count <= MOST_LINES {
            return Ok(());
        }
        let (first_kept, last_scan) = (self.calls.len().saturating_sub(CALLS_KEPT), self.last_scan);
        let is_pending = |call: &LoggedCall| self.log.workdir.is_some() && call.end > last_scan.ceiling;
        let calls = self.calls.iter().enumerate().filter(|(place, call)| *place >= first_kept || is_pending(call));
        let jobs = self
            .jobs
            .iter()
            .filter(|(.., end)| end.is_none())
            .map(|(start, files, _)| Line::Job(*start, files.clone()));
        self.log.rewrite(calls.map(|(_, call)| Line::Call(call.clone())).chain(jobs).chain([Line::Scanned(last_scan)]))
    }
}

/// A server may open such a file anew for each line, so that it is never seen open.
fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "log" || ending == "pid") || path.ends_with("nohup.out")
}

impl LoggedCall {
    /// A file tool also makes the folders that its file needs.
    fn reaches(&self, path: &Path) -> bool {
        self.files.as_ref().is_none_or(|files| files.iter().any(|file| Path::new(file).starts_with(path)))
    }

    pub fn names(&self, path: &Path) -> bool {
        self.files.iter().flatten().chain(self.left.iter().map(|(file, ..)| file)).any(|file| Path::new(file) == path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_with_no_end_in_the_log_is_over_once_no_call_is_running() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::in_folder(folder.path());
        let owns = |time| Authors::read(log.clone()).unwrap().of_change("/w/a".as_ref(), time) != Author::User;
        let file_tool = LoggedCall { files: Some(vec!["/w/a".into()]), ..LoggedCall::default() };
        for mut call in [file_tool.clone(), LoggedCall::default()] {
            let running = log.begin(&mut call).unwrap();
            let later = call.last_sign.unwrap() + 1;
            assert!(owns(later));
            drop(running);
            assert!(owns(call.start) && !owns(later));
        }

        // Its end meets a log that cannot be written.
        let (mut call, file, aside) = (file_tool, folder.path().join("calls.jsonl"), folder.path().join("aside"));
        let running = log.begin(&mut call).unwrap();
        let (written, latest) = (time_of(std::time::SystemTime::now()), call.end - 1);
        std::fs::rename(&file, &aside).and_then(|()| std::fs::create_dir(&file)).unwrap();
        assert!(log.end(&mut call).is_err());
        let is_in_time = time_of(std::time::SystemTime::now()) < latest;
        std::fs::remove_dir(&file).and_then(|()| std::fs::rename(&aside, &file)).unwrap();
        drop(running);
        assert_eq!((owns(written) || !is_in_time, owns(latest)), (true, false));
    }

    #[test]
    fn a_change_is_the_agents_only_within_a_call_or_by_a_job() {
        let call = |id, start, end, file: Option<&str>| {
            Line::Call(LoggedCall {
                id,
                start,
                end,
                files: file.map(|file| vec![file.into()]),
                ..LoggedCall::default()
            })
        };
        let lines = vec![
            call(1, 10, 20, None),
            Line::Scanned(Now { floor: 25, ceiling: 25 }),
            call(2, 30, 99, Some("/w/new/edited")),
            Line::Until(2, 40),
            call(3, 50, 60, None),
            Line::Job(50, vec!["/w/output".into()]),
            Line::JobsOver(80),
        ];
        let authors = Authors::from_lines(lines, Log::in_folder("/none".as_ref()));
        let name = |author| match author {
            Author::Call(call) => call.id.to_string(),
            other => format!("{other:?}"),
        };
        // The path and its time; who changed it then; who deleted it, if its folder has that time.
        let cases = [
            ("/w/any", 15, "1", "1"),
            ("/w/any", 27, "User", "User"),
            ("/w/any", 35, "User", "User"),
            ("/w/new/edited", 35, "2", "2"),
            ("/w/new", 35, "2", "2"),
            ("/w/new/edited", 45, "User", "2"),
            ("/w/any", 55, "3", "3"),
            ("/w/any", 70, "User", "3"),
            ("/w/output", 70, "Job", "3"),
            ("/w/server.log", 70, "Job", "3"),
            ("/w/server.log", 45, "User", "User"),
            ("/w/output", 90, "User", "3"),
        ];
        let is_right = |(path, time, changer, deleter): &&(&str, Time, &str, &str)| {
            name(authors.of_change(path.as_ref(), *time)) == *changer
                && name(authors.of_change_before(path.as_ref(), *time)) == *deleter
        };
        let wrong: Vec<_> = cases.iter().filter(|case| !is_right(case)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
