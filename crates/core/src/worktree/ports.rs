//! Gives each worktree a block of ports, so that dev servers in two of them do not collide.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use sys::lock::{Lock, Mode};
use sys::{Error, ErrorKind, Result, files, paths};

use super::Locked;
use crate::model::worktree::Worktree;

/// Above the ports that tools default to, and below those that kernels hand out.
const FIRST: u16 = 20_000;
const BLOCK: u16 = 10;
const BLOCKS: u16 = 1200;

impl Worktree {
    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        self.record.port.map(block)
    }

    /// The file that claims a block. It names the worktree's record, and counts only while that exists.
    pub(super) fn port_claim(&self, port: u16) -> PathBuf {
        self.project_folder.with_file_name(".ports").join(port.to_string())
    }
}

fn block(first: u16) -> RangeInclusive<u16> {
    first..=first.saturating_add(BLOCK - 1)
}

impl Locked<'_> {
    pub(super) fn claim_ports(&mut self) -> Result<()> {
        let _claiming =
            Lock::wait(&self.context.state("locks/ports"), Mode::Exclusive, Duration::from_secs(30), "ports")?;
        let record = self.record_file();
        let start = (xxh3_64(&paths::to_bytes(&record)) % u64::from(BLOCKS)) as u16;
        let is_free = |first: &u16| {
            let holder = std::fs::read(self.port_claim(*first)).ok();
            holder.is_none_or(|holder| paths::from_bytes(&holder) == record || !paths::from_bytes(&holder).exists())
                && block(*first).all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        };
        let first = (0..BLOCKS).map(|step| FIRST + (start + step) % BLOCKS * BLOCK).find(is_free).ok_or_else(|| {
            Error::new(ErrorKind::Busy, format!("all {BLOCKS} blocks are taken"))
                .hint("cleanup_worktrees frees those of merged work")
        })?;
        files::write(&self.port_claim(first), paths::to_bytes(&record))?;
        self.record.port = Some(first);
        Ok(())
    }
}
