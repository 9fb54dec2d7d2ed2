//! Finds agents by name, and lists the recent ones, without a look at any of the others.
//!
//! Each circle has its own names, so two chats can both have an `api`. Handles are good everywhere.

use std::path::PathBuf;
use std::time::Duration;

use sys::lock::{Lock, Mode};
use sys::{Error, Result, files, paths, text};

use super::agent::{Agent, AgentRecord};
use super::{Circle, Mailbox};
use crate::model::config::messages::Reach;

const PREFIX: &str = "agent:";
const LONGEST_NAME: usize = 40;
/// Of a circle's stopped agents, this many are listed. The others can still be reached by name.
const MOST_STOPPED: usize = 20;
/// The list is cut back only now and then, since that takes a look at every agent in it.
const SLACK: usize = 10;

/// Lower case, since some file systems would take `API` for `api` anyway.
pub(super) fn parse_name(identifier: &str) -> Option<String> {
    let identifier = text::shortened(identifier.trim(), PREFIX.len() + LONGEST_NAME).to_lowercase();
    let name = identifier.strip_prefix(PREFIX).unwrap_or(&identifier);
    let is_valid = name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= LONGEST_NAME
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    is_valid.then(|| name.into())
}

impl Mailbox {
    fn circle_folder(&self, circle: &Circle) -> PathBuf {
        self.folder("circles").join(&circle.0)
    }

    /// The ending keeps names such as `con` usable on Windows.
    fn name_file(&self, circle: &Circle, name: &str) -> PathBuf {
        self.circle_folder(circle).join("names").join(format!("{name}-agent"))
    }

    fn lock_circle(&self) -> Result<Lock> {
        let file = self.circle_folder(&self.circle).join("lock");
        Lock::wait(&file, Mode::Exclusive, Duration::from_secs(3), "the list of agents")
    }

    /// This one first.
    pub(super) fn all_circles(&self) -> Vec<Circle> {
        let all = files::entries(&self.folder("circles")).map(|entry| Circle(paths::name_of(&entry.path())));
        std::iter::once(self.circle.clone()).chain(all.filter(|circle| *circle != self.circle)).collect()
    }

    pub(super) fn visible_circles(&self) -> Vec<Circle> {
        if self.settings().reach == Reach::Everyone { self.all_circles() } else { vec![self.circle.clone()] }
    }

    fn recent_handles(&self, circle: &Circle) -> Result<Vec<String>> {
        let list = files::read(&self.circle_folder(circle).join("recent"))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&list).lines().filter_map(parse_name).collect())
    }

    /// Those of a circle that are running or ran lately, latest first.
    pub(super) fn recent(&self, circle: &Circle) -> impl Iterator<Item = (Agent, AgentRecord)> {
        let handles = self.recent_handles(circle).inspect_err(|error| tracing::warn!(%error, "agents not listed"));
        let known = handles.unwrap_or_default().into_iter().filter_map(|handle| self.known(&handle));
        let mut stopped = 0;
        known.filter(move |(_, record)| {
            stopped += usize::from(record.hosts.is_empty());
            record.circle == *circle && (stopped <= MOST_STOPPED || !record.hosts.is_empty())
        })
    }

    pub(super) fn put_first(&self, agent: &Agent) -> Result<()> {
        if self.recent_handles(&self.circle)?.first() == Some(&agent.handle) {
            return Ok(());
        }
        let _lock = self.lock_circle()?;
        let mut handles = self.recent_handles(&self.circle)?;
        let count = handles.len();
        if count > MOST_STOPPED && count.is_multiple_of(SLACK) && !handles.contains(&agent.handle) {
            handles = self.recent(&self.circle).map(|(agent, _)| agent.handle).collect();
        }
        handles.retain(|handle| *handle != agent.handle);
        handles.insert(0, agent.handle.clone());
        files::replace(&self.circle_folder(&self.circle).join("recent"), handles.join("\n"), 0o600)
    }

    fn known(&self, handle: &str) -> Option<(Agent, AgentRecord)> {
        let agent = self.agent(handle);
        agent.record().map(|record| (agent, record))
    }

    fn named(&self, circle: &Circle, name: &str) -> Option<(Agent, AgentRecord)> {
        self.known(&parse_name(&std::fs::read_to_string(self.name_file(circle, name)).ok()?)?)
    }

    /// A name from another circle counts only if no other agent has it.
    pub(super) fn find(&self, name: &str) -> Option<(Agent, AgentRecord)> {
        let is_visible = |(_, record): &(Agent, AgentRecord)| self.sees(&record.circle);
        let near = self.known(name).or_else(|| self.named(&self.circle, name)).filter(is_visible);
        near.or_else(|| {
            let circles = self.visible_circles();
            let mut far = circles.iter().filter_map(|circle| self.named(circle, name)).filter(is_visible);
            far.next().filter(|(first, _)| far.all(|(other, _)| other.handle == first.handle))
        })
    }

    /// What leads from this circle to that agent: its name, or failing that its handle.
    pub(super) fn identifier(&self, agent: &Agent, record: &AgentRecord) -> String {
        let leads_there = |name: &&String| self.find(name).is_some_and(|(found, _)| found.handle == agent.handle);
        format!("{PREFIX}{}", record.name.as_ref().filter(leads_there).unwrap_or(&agent.handle))
    }

    /// An earlier name goes on working, so that answers still arrive. Returns a note if the name changed hands.
    pub(super) fn give_name(&self, agent: &Agent, wanted: &str) -> Result<Option<String>> {
        let name = parse_name(wanted).ok_or_else(|| {
            Error::input(format!("{:?} cannot be a name", text::shortened(wanted, 60)))
                .hint(format!("Use up to {LONGEST_NAME} letters, digits, `-` and `_`"))
        })?;
        let _lock = self.lock_circle()?;
        let holder = self.known(&name).or_else(|| self.named(&self.circle, &name));
        let holder = holder.filter(|(holder, _)| holder.handle != agent.handle);
        if holder.as_ref().is_some_and(|(holder, record)| holder.handle == name || !record.hosts.is_empty()) {
            return Err(Error::input(format!("another agent is called {PREFIX}{name}")).hint("Choose a different name"));
        }
        files::replace_synced(&self.name_file(&self.circle, &name), &agent.handle, 0o600)?;
        agent.update(|record| Ok(record.name.replace(name)))?;
        Ok(holder.map(|(holder, _)| format!("A stopped agent had this name. It is now {PREFIX}{}.", holder.handle)))
    }

    /// Drops the names of agents that are gone, and the circle itself with its last agent.
    pub(super) fn tidy_circle(&self) -> Result<()> {
        let lock = self.lock_circle()?;
        let folder = self.circle_folder(&self.circle);
        let is_gone = |handle: &str| matches!(self.agent(handle).record_file().try_exists(), Ok(false));
        for file in files::entries(&folder.join("names")).map(|entry| entry.path()) {
            if std::fs::read_to_string(&file).is_ok_and(|handle| is_gone(&handle)) {
                files::remove(&file)?;
            }
        }
        if self.recent_handles(&self.circle)?.iter().all(|handle| is_gone(handle)) {
            files::remove(&folder.join("recent"))?;
            _ = std::fs::remove_dir(folder.join("names"));
            lock.discard();
            _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
