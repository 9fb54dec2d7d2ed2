//! What a command had printed when it was stopped. Hypa shows nothing until the end, so `runner.sh` keeps it in files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use xxhash_rust::xxh3::xxh3_64;

use sys::files;

use super::{RewriteRecord, storage};
use crate::session::Session;

/// Names the start of the path of each run's folder.
pub(super) const VARIABLE: &str = "OPENCODE_RELAY_HYPA_RUN";
/// Of each stream. Together they stay below opencode's own limit.
const MOST_BYTES: u64 = 24 << 10;

fn stem(record: &RewriteRecord) -> String {
    format!("run-{:016x}", xxh3_64(record.command.as_bytes()))
}

pub(super) fn place(session: &Session, record: &RewriteRecord) -> PathBuf {
    storage(session).join(stem(record))
}

/// That of the command's latest run. The folder goes with the session.
pub(crate) fn output(session: &Session, record: &RewriteRecord) -> String {
    let stem = stem(record);
    let runs = files::entries(&storage(session))
        .filter(|entry| files::is_folder(entry) && entry.file_name().to_string_lossy().starts_with(&stem));
    let Some(run) = runs.max_by_key(|entry| entry.metadata().and_then(|folder| folder.modified()).ok()) else {
        return String::new();
    };
    [".stdout", ".stderr"].iter().filter_map(|name| end_of(&run.path().join(name))).collect()
}

fn end_of(path: &Path) -> Option<String> {
    // The command can write here, and this runs unconfined, so a link is not followed.
    let skipped = path.symlink_metadata().ok().filter(|file| file.is_file())?.len().saturating_sub(MOST_BYTES);
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(skipped)).and_then(|_| file.take(MOST_BYTES).read_to_end(&mut bytes)).ok()?;
    let cut = if skipped > 0 { format!("[… {skipped} bytes cut]\n") } else { String::new() };
    (!bytes.is_empty()).then(|| format!("{cut}{}\n", bytes.trim_ascii_end().to_str_lossy()))
}
