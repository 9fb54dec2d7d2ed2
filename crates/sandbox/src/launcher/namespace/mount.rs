//! The kernel's descriptor-based mount calls, complete since Linux 5.12.

use std::ffi::{CStr, c_uint};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::{io, ptr};

use crate::syscall::{c_path, check, descriptor};

// From linux/mount.h; the libc crate lacks some of them for musl.
const OPEN_TREE_CLONE: c_uint = 1;
const AT_RECURSIVE: c_uint = 0x8000;
const MOVE_MOUNT_F_EMPTY_PATH: c_uint = 4;
const FSOPEN_CLOEXEC: c_uint = 1;
const FSCONFIG_CMD_CREATE: c_uint = 6;
const FSMOUNT_CLOEXEC: c_uint = 1;
const MOUNT_ATTR_RDONLY: u64 = 1;
const MOUNT_ATTR_NODEV: u64 = 4;

/// A mount with all those below it. It is part of no tree until it is attached.
pub struct Mount(OwnedFd);

/// Mounts made outside still arrive, and none made here gets out.
pub fn stop_propagation() -> io::Result<()> {
    // SAFETY: a change of propagation reads only the target, which is a C string.
    check(unsafe { libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), libc::MS_REC | libc::MS_SLAVE, ptr::null()) })?;
    Ok(())
}

impl Mount {
    pub fn tmpfs() -> io::Result<Self> {
        // SAFETY: the name is a C string, creating takes no key or value, and the first and the last
        // call return new descriptors.
        unsafe {
            let context = descriptor(libc::syscall(libc::SYS_fsopen, c"tmpfs".as_ptr(), FSOPEN_CLOEXEC))?;
            let none = ptr::null::<u8>();
            check(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), FSCONFIG_CMD_CREATE, none, none, 0))?;
            descriptor(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), FSMOUNT_CLOEXEC, 0)).map(Self)
        }
    }

    /// A bind mount of `path`. A final symbolic link is not followed.
    pub fn copy(path: &Path) -> io::Result<Self> {
        let path = c_path(path)?;
        let flags = OPEN_TREE_CLONE | AT_RECURSIVE | (libc::O_CLOEXEC | libc::AT_SYMLINK_NOFOLLOW) as c_uint;
        // SAFETY: `path` is a C string, and the call returns a new descriptor.
        unsafe { descriptor(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags)) }.map(Self)
    }

    pub fn read_only(self) -> io::Result<Self> {
        self.restrict(MOUNT_ATTR_RDONLY)
    }

    /// Read-only, and a device on it cannot be opened, not even by root.
    pub fn sealed(self) -> io::Result<Self> {
        self.restrict(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)
    }

    fn restrict(self, flags: u64) -> io::Result<Self> {
        // `struct mount_attr`: flags to set, flags to clear, propagation, user namespace.
        let attributes = [flags, 0, 0, 0];
        let (mount, size) = (self.0.as_raw_fd(), size_of_val(&attributes));
        let how = libc::AT_EMPTY_PATH as c_uint | AT_RECURSIVE;
        // SAFETY: the path is a C string, and `attributes` holds `size` bytes.
        check(unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), how, attributes.as_ptr(), size) })?;
        Ok(self)
    }

    pub fn attach(&self, path: &Path) -> io::Result<()> {
        self.attach_at(libc::AT_FDCWD, &c_path(path)?)
    }

    /// Attaches at what will be `path` once `root` is the root.
    pub fn attach_in(&self, root: &Self, path: &Path) -> io::Result<()> {
        self.attach_at(root.0.as_raw_fd(), &c_path(path.strip_prefix("/").map_err(io::Error::other)?)?)
    }

    fn attach_at(&self, base: RawFd, path: &CStr) -> io::Result<()> {
        let (mount, flags) = (self.0.as_raw_fd(), MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: both paths are C strings.
        check(unsafe { libc::syscall(libc::SYS_move_mount, mount, c"".as_ptr(), base, path.as_ptr(), flags) })?;
        Ok(())
    }

    pub fn make_working_directory(&self) -> io::Result<()> {
        // SAFETY: the call takes only a descriptor.
        check(unsafe { libc::fchdir(self.0.as_raw_fd()) })?;
        Ok(())
    }

    /// For the topmost mount on `/`. The kernel does not count that as a chroot, so `..` leads nowhere,
    /// and programs with a sandbox of their own can still make user namespaces.
    pub fn make_root(&self) -> io::Result<()> {
        self.make_working_directory()?;
        std::os::unix::fs::chroot(".")
    }
}
