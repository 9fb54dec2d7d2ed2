//! Gains the power to mount, and gives it up again.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use crate::failure::{Result, Step};
use crate::syscall::check;

// From linux/capability.h.
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const CAP_SYS_PTRACE: usize = 19;
const CAP_SYS_ADMIN: usize = 21;

/// Works for root, who then still sees every user's files as theirs.
pub fn enter_mount_namespace() -> io::Result<()> {
    unshare(libc::CLONE_NEWNS)
}

/// Enters a mount namespace too. The process keeps its ids, and all others appear as `nobody`.
pub fn enter_user_namespace() -> Result<()> {
    // SAFETY: these calls take nothing and cannot fail.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS).step("create a user namespace")?;
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/uid_map", &format!("{user} {user} 1"))?;
    write("/proc/self/gid_map", &format!("{group} {group} 1"))
}

/// Without these two, root can neither change the mounts nor go round them through `/proc/PID/root`.
pub fn drop_mount_powers() -> io::Result<()> {
    // The version and a process id; then the effective, permitted and inheritable set, in two halves.
    let mut header = [CAPABILITY_VERSION_3, 0];
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: both arrays have the layout of the kernel's structures for this version.
    check(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    for capability in [CAP_SYS_ADMIN, CAP_SYS_PTRACE] {
        // SAFETY: the call takes only numbers.
        check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize) })?;
        // The kernel takes from the ambient set whatever leaves these.
        sets[0] = sets[0].map(|set| set & !(1 << capability));
    }
    // SAFETY: as for `capget`.
    check(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    Ok(())
}

fn unshare(namespaces: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes only flags, and none of them touches memory or descriptors.
    check(unsafe { libc::unshare(namespaces) })?;
    Ok(())
}

fn write(file: &str, text: &str) -> Result<()> {
    let written = OpenOptions::new().write(true).open(file).and_then(|mut file| file.write_all(text.as_bytes()));
    written.step_on("set up a user namespace through", Path::new(file))
}
