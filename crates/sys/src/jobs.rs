//! Finds the processes that were started with a certain variable, and the files that they are writing.

use std::collections::HashSet;
use std::path::PathBuf;

#[derive(Default)]
pub struct Jobs {
    pub is_any_running: bool,
    pub writing: HashSet<PathBuf>,
}

impl Jobs {
    /// `entry` is `NAME=value`.
    #[cfg(target_os = "linux")]
    pub fn with_variable(entry: &[u8]) -> Self {
        use bstr::ByteSlice;

        use crate::files;
        use crate::os::Stat;

        let mut jobs = Self::default();
        for process in files::entries("/proc".as_ref()).map(|process| process.path()) {
            let has_entry = |all: Vec<u8>| all.split_str("\0").any(|found| found == entry);
            let is_process = crate::paths::name_of(&process).starts_with(|c: char| c.is_ascii_digit());
            if is_process && std::fs::read(process.join("environ")).is_ok_and(has_entry) {
                jobs.is_any_running = true;
                // The mode of such a link says how the file was opened.
                let is_written =
                    |open: &std::fs::DirEntry| open.metadata().is_ok_and(|link| Stat::from(&link).mode & 0o200 != 0);
                let written = files::entries(&process.join("fd")).filter(is_written);
                jobs.writing.extend(written.filter_map(|open| open.path().read_link().ok()));
            }
        }
        jobs
    }

    #[cfg(not(target_os = "linux"))]
    pub fn with_variable(_: &[u8]) -> Self {
        Self::default()
    }
}
