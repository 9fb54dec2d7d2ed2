//! Which hosts have a session open, and what it is doing in each: a small file for each host.
//!
//! This changes twice in every turn, and replacing a file costs a flush on ext4. So the file is
//! overwritten in place, where only its first byte ever differs and no reader can see half a change.

use std::io::Write;
use std::path::Path;

use sys::{At, Result, files, os, paths};

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum Activity {
    Busy = b'b',
    Idle = b'i',
    /// Idle in a host that is about to exit, or that refused to be woken.
    Unwakeable = b'u',
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Attendance {
    pub courier: String,
    pub activity: Activity,
    /// The terminal that the host runs in.
    pub pane: Option<String>,
}

/// Dead hosts too.
pub(super) fn read_all(folder: &Path) -> Vec<Attendance> {
    let read = |file: &Path| {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        let (letter, pane) = text.split_at_checked(1).unwrap_or_default();
        // Empty while it is being made.
        let known = [Activity::Idle, Activity::Unwakeable].into_iter().find(|each| letter.as_bytes() == [*each as u8]);
        let pane = Some(pane.to_owned()).filter(|pane| !pane.is_empty());
        Attendance { courier: paths::name_of(file), activity: known.unwrap_or(Activity::Busy), pane }
    };
    files::entries(folder).map(|entry| read(&entry.path())).collect()
}

/// Under the agent's lock.
pub(super) fn write_changes(folder: &Path, before: &[Attendance], after: &[Attendance]) -> Result<()> {
    for gone in before.iter().filter(|old| !after.iter().any(|new| new.courier == old.courier)) {
        files::remove(&folder.join(&gone.courier))?;
    }
    for host in after.iter().filter(|new| !before.contains(new)) {
        let path = folder.join(&host.courier);
        let content = [&[host.activity as u8], host.pane.as_deref().unwrap_or_default().as_bytes()].concat();
        let open = || os::with_mode(0o600).write(true).create(true).truncate(false).open(&path);
        files::in_parent(&path, open).and_then(|mut file| file.write_all(&content)).at(&path)?;
    }
    Ok(())
}
