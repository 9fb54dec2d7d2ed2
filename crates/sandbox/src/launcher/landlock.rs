//! Enforces a plan with Landlock, for systems that forbid mount namespaces.
//!
//! Landlock only allows, and a grant holds for a whole tree. So a folder with a stricter rule below it
//! is split: each entry that it has now is granted alone, and none can be added, removed or renamed.
//!
//! It does not see `chmod`, `chown`, times or extended attributes, nor `truncate` before Linux 6.2.
//! Names in a hidden folder can be listed.
//!
//! The `landlock` crate is not used, as it calls `fstat` for every rule. That slows each start, and one
//! disconnected FUSE mount in a split folder would make every command fail.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::{fs, io, ptr};

use relay_sandbox::layers::{self, Layer};
use relay_sandbox::{Access, Plan};
use rustix::fs::{CWD, FileType, Mode, OFlags, fcntl_getfl, fstat, openat};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::set_no_new_privs;

use crate::failure::{Failure, Result, Step};

// From linux/landlock.h.
const CREATE_RULESET_VERSION: libc::c_uint = 1;
const RULE_PATH_BENEATH: libc::c_uint = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
/// `REMOVE_DIR`, `REMOVE_FILE` and the seven `MAKE_*`.
const CHANGE_ENTRIES: u64 = 0x1ff << 4;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;

/// The rights that a rule on something other than a folder may hold.
const FILE_RIGHTS: u64 = READ_FILE | WRITE_FILE | TRUNCATE;

#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: RawFd,
}

pub fn apply(plan: &Plan) -> Result<()> {
    let layers = layers::of(plan, layers::may_exist);
    let mut handled = supported_rights()?;
    if layers.iter().all(|layer| layer.access != Access::Hidden) {
        handled &= !READ_FILE;
    }
    let ruleset = Ruleset::new(handled).step("create a Landlock ruleset")?;
    ruleset.grant_tree(Path::new("/"), plan.elsewhere, &layers, 0)?;
    ruleset.grant_streams();
    ruleset.enforce().step("enforce the Landlock rules")
}

fn supported_rights() -> Result<u64> {
    // SAFETY: with this flag the call takes no attributes.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, CREATE_RULESET_VERSION) };
    match check(abi).step("use Landlock")? {
        ..=1 => Err(Failure("Landlock before Linux 5.19 forbids every rename between folders".into())),
        2 => Ok(rights(Access::Write) & !TRUNCATE),
        _ => Ok(rights(Access::Write)),
    }
}

fn rights(access: Access) -> u64 {
    match access {
        Access::Hidden => 0,
        Access::Read => READ_FILE,
        Access::Write => FILE_RIGHTS | CHANGE_ENTRIES | REFER,
    }
}

struct Ruleset {
    descriptor: OwnedFd,
    handled: u64,
}

impl Ruleset {
    fn new(handled: u64) -> io::Result<Self> {
        // SAFETY: the attributes may end after their first field, which is this one.
        let created =
            unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, &raw const handled, size_of::<u64>(), 0) };
        let created = check(created)? as RawFd;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let descriptor = unsafe { OwnedFd::from_raw_fd(created) };
        Ok(Self { descriptor, handled })
    }

    /// Grants the rights that the plan gives at and below `path`, beyond the rights already `granted` further up.
    ///
    /// `layers` are those at or below `path`. The recursion follows their paths, one component at a time.
    fn grant_tree(&self, path: &Path, inherited: Access, layers: &[Layer], granted: u64) -> Result<()> {
        let (access, below) = match layers {
            [first, rest @ ..] if first.path == path => (first.access, rest),
            _ => (inherited, layers),
        };
        // What cannot be reached gets no grant, which is the safe side.
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let whole_tree = rights(below.iter().map(|layer| layer.access).fold(access, Access::min));
        self.grant(CWD, path, metadata.file_type(), whole_tree & !granted).step_on("allow", path)?;
        let granted = granted | whole_tree;

        let depth = path.iter().count();
        let branches: Vec<_> = below
            .chunk_by(|one, next| one.path.iter().nth(depth) == next.path.iter().nth(depth))
            .filter_map(|branch| Some((branch[0].path.iter().nth(depth)?, branch)))
            .collect();
        let is_branch = |name: &OsStr| branches.binary_search_by_key(&name, |&(name, _)| name).is_ok();
        self.grant_entries(path, rights(access) & !granted, is_branch).step_on("allow the entries of", path)?;
        branches.iter().try_for_each(|(name, branch)| self.grant_tree(&path.join(name), access, branch, granted))
    }

    fn grant_entries(&self, folder: &Path, rights: u64, skip: impl Fn(&OsStr) -> bool) -> io::Result<()> {
        if rights & self.handled == 0 {
            return Ok(());
        }
        let (Ok(entries), Ok(folder)) = (fs::read_dir(folder), open(CWD, folder)) else {
            return Ok(());
        };
        for entry in entries.map_while(io::Result::ok) {
            let name = entry.file_name();
            if let Ok(kind) = entry.file_type()
                && !skip(&name)
            {
                self.grant(folder.as_fd(), name.as_ref(), kind, rights)?;
            }
        }
        Ok(())
    }

    fn grant(&self, base: BorrowedFd, path: &Path, kind: fs::FileType, rights: u64) -> io::Result<()> {
        let rights = self.handled & if kind.is_dir() { rights } else { rights & FILE_RIGHTS };
        // A link's target has rights of its own.
        if rights == 0 || kind.is_symlink() {
            return Ok(());
        }
        let Ok(opened) = open(base, path) else { return Ok(()) };
        match self.add(opened.as_fd(), rights) {
            // A kernel object such as a namespace, or a folder that has just been replaced by a file.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EBADFD | libc::EINVAL)) => Ok(()),
            result => result,
        }
    }

    /// Opening `/dev/stderr` reopens the file behind it, which may lie where the plan allows nothing.
    fn grant_streams(&self) {
        for stream in [stdin(), stdout(), stderr()] {
            let is_file = fstat(stream).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file());
            if is_file && let Ok(flags) = fcntl_getfl(stream) {
                let rights = match flags & OFlags::ACCMODE {
                    OFlags::RDONLY => READ_FILE,
                    OFlags::WRONLY => WRITE_FILE | TRUNCATE,
                    _ => FILE_RIGHTS,
                };
                // The stream itself works either way.
                let _ = self.add(stream, rights & self.handled);
            }
        }
    }

    fn add(&self, file: BorrowedFd, allowed_access: u64) -> io::Result<()> {
        let rule = PathBeneath { allowed_access, parent_fd: file.as_raw_fd() };
        let ruleset = self.descriptor.as_raw_fd();
        // SAFETY: `rule` has the layout that this rule type asks for, and outlives the call.
        check(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &raw const rule, 0) })?;
        Ok(())
    }

    fn enforce(self) -> io::Result<()> {
        // SAFETY: the call takes only numbers.
        let restrict =
            || check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.descriptor.as_raw_fd(), 0) });
        // Only root may do this without `no_new_privs`, which breaks set-uid programs.
        if restrict().is_err() {
            set_no_new_privs(true)?;
            restrict()?;
        }
        Ok(())
    }
}

fn open(base: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(openat(base, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
