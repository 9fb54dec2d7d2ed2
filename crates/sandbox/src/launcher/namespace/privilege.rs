//! Gains the capability to mount, and drops it again.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use rustix::process::{getegid, geteuid};
use rustix::thread::{
    CapabilitySet, UnshareFlags, capabilities, remove_capability_from_bounding_set, set_capabilities, unshare_unsafe,
};

use crate::failure::{Result, Step};

/// Works only for root. Unlike a user namespace, it leaves the owners of files visible.
pub fn enter_mount_namespace() -> io::Result<()> {
    unshare(UnshareFlags::NEWNS)
}

/// Enters a mount namespace too. The process keeps its ids, and all others appear as `nobody`.
pub fn enter_user_namespace() -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS).step("create a user namespace")?;
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/uid_map", &format!("{user} {user} 1"))?;
    write("/proc/self/gid_map", &format!("{group} {group} 1"))
}

/// Without these two, root can neither change the mounts nor go round them through `/proc/PID/root`.
pub fn drop_mount_capabilities() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    for capability in [CapabilitySet::SYS_ADMIN, CapabilitySet::SYS_PTRACE] {
        remove_capability_from_bounding_set(capability)?;
        // The kernel then drops it from the ambient set too.
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
            set.remove(capability);
        }
    }
    Ok(set_capabilities(None, sets)?)
}

fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the launcher has only one thread, so no other can lose its descriptors.
    Ok(unsafe { unshare_unsafe(namespaces) }?)
}

fn write(file: &str, text: &str) -> Result<()> {
    let written = OpenOptions::new().write(true).open(file).and_then(|mut file| file.write_all(text.as_bytes()));
    written.step_on("set up a user namespace through", Path::new(file))
}
