//! The kernel's descriptor-based mount calls, complete since Linux 5.12.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsmount, fsopen, mount_change, move_mount, open_tree,
};
use rustix::process::{chroot, fchdir};

/// A mount with all those below it. It is part of no tree until it is attached.
pub struct Mount(OwnedFd);

/// Mounts made outside still appear here, but none made here appears outside.
pub fn stop_propagation() -> io::Result<()> {
    Ok(mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?)
}

impl Mount {
    pub fn tmpfs() -> io::Result<Self> {
        let context = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        Ok(Self(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?))
    }

    /// A bind mount of `path`. A final symbolic link is not followed.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        Ok(Self(open_tree(CWD, path, flags)?))
    }

    pub fn read_only(self) -> io::Result<Self> {
        self.restrict(MountAttrFlags::MOUNT_ATTR_RDONLY)
    }

    /// Read-only, and a device on it cannot be opened, not even by root.
    pub fn read_only_without_devices(self) -> io::Result<Self> {
        self.restrict(MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV)
    }

    /// rustix has no `mount_setattr`.
    fn restrict(self, flags: MountAttrFlags) -> io::Result<Self> {
        // `struct mount_attr`: flags to set, flags to clear, propagation, user namespace.
        let attributes = [u64::from(flags.bits()), 0, 0, 0];
        let (mount, size) = (self.0.as_raw_fd(), size_of_val(&attributes));
        let how = (OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE).bits();
        // SAFETY: the path is a C string, and `attributes` holds `size` bytes.
        let result =
            unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), how, attributes.as_ptr(), size) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(self) }
    }

    pub fn attach(&self, path: &Path) -> io::Result<()> {
        self.attach_at(CWD, path)
    }

    /// Attaches at what will be `path` once `root` is the root.
    pub fn attach_in(&self, root: &Self, path: &Path) -> io::Result<()> {
        self.attach_at(&root.0, path.strip_prefix("/").map_err(io::Error::other)?)
    }

    fn attach_at(&self, base: impl AsFd, path: &Path) -> io::Result<()> {
        Ok(move_mount(&self.0, "", base, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }

    pub fn make_working_directory(&self) -> io::Result<()> {
        Ok(fchdir(&self.0)?)
    }

    /// For the topmost mount on `/`. The kernel does not count that as a chroot, so `..` leads nowhere,
    /// and programs with a sandbox of their own can still make user namespaces.
    pub fn make_root(&self) -> io::Result<()> {
        self.make_working_directory()?;
        Ok(chroot(".")?)
    }
}
