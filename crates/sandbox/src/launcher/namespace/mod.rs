//! Enforces a plan with a mount namespace of the command's own.
//!
//! The command's view is a second tree of mounts, stacked on `/` and entered at the end. The first tree
//! stays below it, out of reach, and serves twice. Every layer is copied from it, so a layer has the
//! flags that it has outside, and only one descriptor is open at a time. And a folder is pinned by
//! mounting on it there: the kernel refuses to rename a mount point of any tree in the namespace, while
//! the command meets no boundary at which a rename or a link would fail.
//!
//! Rules bind paths: a second mount of the same folder, or a hard link, has the access of its own path.

mod mount;
mod privilege;
mod ssh;
mod stage;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::{env, fs};

use relay_sandbox::layers::{self, Layer};
use relay_sandbox::{Access, Plan};

use self::mount::Mount;
use self::stage::Stage;
use crate::failure::{Result, Step};

pub fn apply(plan: &Plan) -> Result<()> {
    let working_directory = env::current_dir().step("find the working directory")?;
    let mut ssh_files = Vec::new();
    if privilege::enter_mount_namespace().is_err() {
        // Who owns a file can no longer be told from inside.
        ssh_files = ssh::files_owned_by_root(plan);
        privilege::enter_user_namespace()?;
    }
    mount::stop_propagation().step("change mounts in a new namespace")?;

    let layers = layers::of(plan, layers::may_exist);
    // Copied first, or the copy would hold the stage too.
    let view = copy_root(layers[0].access).step("copy the mounts")?;
    let stage = Stage::new().step("mount a tmpfs")?;
    build_view(&view, &layers, &stage)?;
    for (number, file) in ssh_files.iter().enumerate() {
        // Only ssh suffers if this fails, and it says which file it rejects.
        let _ = stage.copy(number, &file.content).and_then(|copy| copy.attach_in(&view, &file.path));
    }
    pin_ancestors(&layers, &stage)?;

    view.make_root().step("enter the sandbox's mounts")?;
    env::set_current_dir(&working_directory).step_on("enter the working directory", &working_directory)?;
    privilege::drop_mount_powers().step("drop capabilities")
}

fn copy_root(access: Access) -> io::Result<Mount> {
    match access {
        Access::Write => Mount::copy(Path::new("/")),
        Access::Read => Mount::copy(Path::new("/"))?.read_only(),
        Access::Hidden => Err(io::Error::other("the plan hides /")),
    }
}

fn build_view(view: &Mount, layers: &[Layer], stage: &Stage) -> Result<()> {
    view.attach(Path::new("/")).step("mount on /")?;
    for (position, layer) in layers.iter().enumerate().skip(1) {
        let attached = mount_for(layers, position, stage).and_then(|mount| mount.attach_in(view, layer.path));
        unless_out_of_reach(attached, layer.path).step_on("mount", layer.path)?;
    }
    Ok(())
}

/// Makes the mount for one layer, and its mount point if a hidden folder lies around it.
fn mount_for(layers: &[Layer], position: usize, stage: &Stage) -> io::Result<Mount> {
    let Layer { path, access, within } = layers[position];
    let is_folder = || fs::symlink_metadata(path).map(|metadata| metadata.is_dir());
    if let Some(outer) = within.filter(|&outer| layers[outer].access == Access::Hidden) {
        let place = path.strip_prefix(layers[outer].path).map_err(io::Error::other)?;
        if is_folder()? { stage.add_folder(outer, place)? } else { stage.add_file(outer, place)? }
    }
    let has_inner_layers = layers.get(position + 1).is_some_and(|next| next.within == Some(position));
    match access {
        Access::Write => Mount::copy(path),
        Access::Read => Mount::copy(path)?.read_only(),
        Access::Hidden if has_inner_layers => stage.passable_folder(position),
        Access::Hidden if is_folder()? => stage.closed_folder(),
        Access::Hidden => Mount::copy(Path::new("/dev/null"))?.sealed(),
    }
}

fn pin_ancestors(layers: &[Layer], stage: &Stage) -> Result<()> {
    // Innermost first, as each pin covers the way to those below it.
    for folder in layers::ancestors(layers, Access::Write).into_iter().rev() {
        // A layer is a mount point already.
        if layers.binary_search_by_key(&folder, |layer| layer.path).is_err() {
            let pinned = stage.closed_folder().and_then(|pin| pin.attach(folder));
            unless_out_of_reach(pinned, folder).step_on("pin", folder)?;
        }
    }
    Ok(())
}

/// Forgives a failure on a path that has just been deleted, or that lies in a folder closed to this user.
///
/// The launcher now has power over the user's own files, so it is not a `chmod` of theirs that closed it.
fn unless_out_of_reach(result: io::Result<()>, path: &Path) -> io::Result<()> {
    result.or_else(|error| match fs::symlink_metadata(path) {
        Err(why) if layers::is_missing(&why) || why.kind() == ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}
