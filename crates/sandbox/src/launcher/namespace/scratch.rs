//! A tmpfs for the empty folders that cover hidden ones, and for copies of ssh's config files.
//!
//! It is mounted between the old root and the new one, so no path reaches it. It ends with the namespace.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::mount::Mount;

const CLOSED_FOLDER: &str = "hidden";

// "Permission denied" is clearer than an empty listing. Root ignores both modes, and sees an empty folder.
const CLOSED: u32 = 0o000;
const PASSABLE: u32 = 0o111;

/// Its paths are relative: the tmpfs is the working directory for as long as it is used.
pub struct Scratch(());

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let tmpfs = Mount::tmpfs()?;
        // Before Linux 6.15, only an attached mount can be the source of a bind mount.
        tmpfs.attach(Path::new("/"))?;
        tmpfs.make_working_directory()?;
        make_folder(Path::new(CLOSED_FOLDER), CLOSED)?;
        Ok(Self(()))
    }

    /// An empty folder that can be neither entered nor listed.
    pub fn closed_folder(&self) -> io::Result<Mount> {
        Mount::bind(Path::new(CLOSED_FOLDER))?.read_only()
    }

    /// Covers a hidden layer that has layers inside it: it can be entered, but not listed.
    pub fn passable_folder(&self, layer: usize) -> io::Result<Mount> {
        Mount::bind(&make_passable_folders(layer, Path::new(""))?)?.read_only()
    }

    /// Makes a mount point in a layer's passable folder.
    pub fn add_folder(&self, layer: usize, relative: &Path) -> io::Result<()> {
        make_passable_folders(layer, relative).map(drop)
    }

    pub fn add_file(&self, layer: usize, relative: &Path) -> io::Result<()> {
        let (Some(folder), Some(name)) = (relative.parent(), relative.file_name()) else {
            return Err(ErrorKind::InvalidInput.into());
        };
        File::create(make_passable_folders(layer, folder)?.join(name)).map(drop)
    }

    /// A read-only file that belongs to the user.
    pub fn file_with(&self, number: usize, content: &[u8]) -> io::Result<Mount> {
        let file = PathBuf::from(format!("copy-{number}"));
        fs::write(&file, content)?;
        fs::set_permissions(&file, Permissions::from_mode(0o444))?;
        Mount::bind(&file)?.read_only()
    }
}

fn make_passable_folders(layer: usize, relative: &Path) -> io::Result<PathBuf> {
    let mut folder = PathBuf::from(format!("hidden-{layer}"));
    make_folder(&folder, PASSABLE)?;
    for name in relative {
        folder.push(name);
        make_folder(&folder, PASSABLE)?;
    }
    Ok(folder)
}

/// The mode is set afterwards, so that the umask does not affect it.
fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode))),
    }
}
