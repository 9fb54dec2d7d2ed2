//! One tmpfs for all that has to be made up: stand-ins for hidden folders, and copies of files.
//!
//! It is mounted between the two trees, where no path leads, and ends with the namespace.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::mount::Mount;

const CLOSED_FOLDER: &str = "hidden";

// An error says more than an empty listing. Root passes both modes, and finds nothing.
const CLOSED: u32 = 0o000;
const PASSABLE: u32 = 0o111;

/// Its paths are relative: the tmpfs is the working directory for as long as it is used.
pub struct Stage(());

impl Stage {
    pub fn new() -> io::Result<Self> {
        let tmpfs = Mount::tmpfs()?;
        // Before Linux 6.15, only what is attached can be copied from.
        tmpfs.attach(Path::new("/"))?;
        tmpfs.make_working_directory()?;
        make_folder(Path::new(CLOSED_FOLDER), CLOSED)?;
        Ok(Self(()))
    }

    pub fn closed_folder(&self) -> io::Result<Mount> {
        Mount::copy(Path::new(CLOSED_FOLDER))?.read_only()
    }

    /// The stand-in for a hidden layer that will hold mount points.
    pub fn passable_folder(&self, layer: usize) -> io::Result<Mount> {
        Mount::copy(&make_way(layer, Path::new(""))?)?.read_only()
    }

    /// Makes a mount point in a layer's passable folder.
    pub fn add_folder(&self, layer: usize, place: &Path) -> io::Result<()> {
        make_way(layer, place).map(drop)
    }

    pub fn add_file(&self, layer: usize, place: &Path) -> io::Result<()> {
        let (Some(folder), Some(name)) = (place.parent(), place.file_name()) else {
            return Err(ErrorKind::InvalidInput.into());
        };
        File::create(make_way(layer, folder)?.join(name)).map(drop)
    }

    /// A read-only file that belongs to the user.
    pub fn copy(&self, number: usize, content: &[u8]) -> io::Result<Mount> {
        let file = PathBuf::from(format!("copy-{number}"));
        fs::write(&file, content)?;
        fs::set_permissions(&file, Permissions::from_mode(0o444))?;
        Mount::copy(&file)?.read_only()
    }
}

fn make_way(layer: usize, place: &Path) -> io::Result<PathBuf> {
    let mut folder = PathBuf::from(format!("hidden-{layer}"));
    make_folder(&folder, PASSABLE)?;
    for name in place {
        folder.push(name);
        make_folder(&folder, PASSABLE)?;
    }
    Ok(folder)
}

/// The mode is set apart, so that the umask has no say.
fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode))),
    }
}
