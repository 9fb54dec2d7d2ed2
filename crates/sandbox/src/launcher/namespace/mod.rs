//! Enforces a plan with a mount namespace of the command's own.
//!
//! A second tree of mounts is stacked on `/` and becomes the command's root. The old tree stays below it,
//! out of the command's reach, and has two uses:
//!
//! - Every layer is bind-mounted from it. So a layer keeps the mount flags that it has outside, and only
//!   one descriptor is open at a time.
//! - A folder that must not be renamed is *pinned* by mounting on it there. The kernel refuses to rename
//!   a mount point of any tree in the namespace. A mount in the new tree would also make renames and
//!   links into the folder fail with `EXDEV`.
//!
//! Rules apply to paths: a second mount of the same folder, or a hard link, has the access of its own path.

mod mount;
mod privilege;
mod scratch;
mod ssh;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::{env, fs};

use relay_sandbox::layers::{self, Layer};
use relay_sandbox::{Access, Plan};

use self::mount::Mount;
use self::scratch::Scratch;
use crate::failure::{Result, Step};

pub fn apply(plan: &Plan) -> Result<()> {
    let working_directory = env::current_dir().step("find the working directory")?;
    let mut ssh_files = Vec::new();
    if privilege::enter_mount_namespace().is_err() {
        // Looked up first, as root's files appear as `nobody`'s in a user namespace.
        ssh_files = ssh::files_owned_by_root(plan);
        privilege::enter_user_namespace()?;
    }
    mount::stop_propagation().step("change mounts in a new namespace")?;

    let layers = layers::of(plan, layers::may_exist);
    // Bound first, or it would include the scratch tmpfs.
    let new_root = bind_root(layers[0].access).step("copy the mounts")?;
    let scratch = Scratch::new().step("mount a tmpfs")?;
    mount_layers(&new_root, &layers, &scratch)?;
    for (number, file) in ssh_files.iter().enumerate() {
        // Only ssh suffers if this fails, and it says which file it rejects.
        let _ = scratch.file_with(number, &file.content).and_then(|copy| copy.attach_in(&new_root, &file.path));
    }
    pin_ancestors(&layers, &scratch)?;

    new_root.make_root().step("enter the sandbox's mounts")?;
    env::set_current_dir(&working_directory).step_on("enter the working directory", &working_directory)?;
    privilege::drop_mount_capabilities().step("drop capabilities")
}

fn bind_root(access: Access) -> io::Result<Mount> {
    match access {
        Access::Write => Mount::bind(Path::new("/")),
        Access::Read => Mount::bind(Path::new("/"))?.read_only(),
        Access::Hidden => Err(io::Error::other("the plan hides /")),
    }
}

fn mount_layers(new_root: &Mount, layers: &[Layer], scratch: &Scratch) -> Result<()> {
    new_root.attach(Path::new("/")).step("mount on /")?;
    for (position, layer) in layers.iter().enumerate().skip(1) {
        let attached = mount_for(layers, position, scratch).and_then(|mount| mount.attach_in(new_root, layer.path));
        ignore_if_unreachable(attached, layer.path).step_on("mount", layer.path)?;
    }
    Ok(())
}

/// Makes the mount for one layer, and its mount point if a hidden folder lies around it.
fn mount_for(layers: &[Layer], position: usize, scratch: &Scratch) -> io::Result<Mount> {
    let Layer { path, access, parent } = layers[position];
    let is_folder = || fs::symlink_metadata(path).map(|metadata| metadata.is_dir());
    if let Some(outer) = parent.filter(|&outer| layers[outer].access == Access::Hidden) {
        let relative = path.strip_prefix(layers[outer].path).map_err(io::Error::other)?;
        if is_folder()? { scratch.add_folder(outer, relative)? } else { scratch.add_file(outer, relative)? }
    }
    let has_inner_layers = layers.get(position + 1).is_some_and(|next| next.parent == Some(position));
    match access {
        Access::Write => Mount::bind(path),
        Access::Read => Mount::bind(path)?.read_only(),
        Access::Hidden if has_inner_layers => scratch.passable_folder(position),
        Access::Hidden if is_folder()? => scratch.closed_folder(),
        Access::Hidden => Mount::bind(Path::new("/dev/null"))?.read_only_without_devices(),
    }
}

fn pin_ancestors(layers: &[Layer], scratch: &Scratch) -> Result<()> {
    // Innermost first, as a pin hides the folders below it.
    for folder in layers::ancestors(layers, Access::Write).into_iter().rev() {
        // A layer is a mount point already.
        if layers.binary_search_by_key(&folder, |layer| layer.path).is_err() {
            let pinned = scratch.closed_folder().and_then(|pin| pin.attach(folder));
            ignore_if_unreachable(pinned, folder).step_on("pin", folder)?;
        }
    }
    Ok(())
}

/// Ignores a failure on a path that has just been deleted, or that lies in a folder closed to this user.
///
/// Here the launcher can enter all of the user's own folders. So the closed one is someone else's, and the
/// command cannot open it with `chmod`.
fn ignore_if_unreachable(result: io::Result<()>, path: &Path) -> io::Result<()> {
    result.or_else(|error| match fs::symlink_metadata(path) {
        Err(why) if layers::is_missing(&why) || why.kind() == ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}
