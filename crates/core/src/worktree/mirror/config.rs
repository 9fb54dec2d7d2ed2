//! Brings in the source's settings. They are copied, since `include.path` would flip `core.bare`
//! and double every remote's URL.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use git::settings::{self, Setting, Settings};
use git::{Git, remote};
use sys::{Result, files, paths};

use super::Mirror;
use crate::access::policy::ssh_control_folder;

/// Keys, or with a final dot sections, that describe the source's own storage.
const NOT_INHERITED: &[&str] = &[
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "core.logallrefupdates",
    "core.fsmonitor",
    "core.splitindex",
    "index.sparse",
    "lfs.storage",
    "extensions.",
    "include.",
    "includeif.",
    "maintenance.",
];

pub(super) fn bring_in(mirror: &Mirror, source: &Settings, home: &Path) -> Result<()> {
    let inherited = inherited(mirror, source, home)?;
    let (memo_file, config_file) = (mirror.memo.join("config"), mirror.common.join("config"));
    let earlier = settings::read_file(&memo_file)?;
    if earlier == inherited {
        return Ok(());
    }
    tracing::debug!(git_dir = %mirror.common.display(), "bringing in settings");
    git::rewrite_locked(&config_file, || {
        Ok(settings::to_text(&merged(&earlier, &inherited, &settings::read_file(&config_file)?)))
    })?;
    files::write(&memo_file, settings::to_text(&inherited))
}

/// `own`, with the source's changes to every key that the agent has left alone.
fn merged(earlier: &[Setting], inherited: &[Setting], own: &[Setting]) -> Vec<Setting> {
    let (before, now, agents) = (settings::by_key(earlier), settings::by_key(inherited), settings::by_key(own));
    let follows = |setting: &&Setting| {
        let key = setting.key.as_str();
        before.get(key) != now.get(key) && agents.get(key) == before.get(key)
    };
    own.iter().filter(|setting| !follows(setting)).chain(inherited.iter().filter(follows)).cloned().collect()
}

fn inherited(mirror: &Mirror, source: &Settings, home: &Path) -> Result<Vec<Setting>> {
    let mut all = conditional(mirror, source)?;
    all.extend(source.local.iter().cloned());
    all.retain(|Setting { key, .. }| {
        let is_listed = |entry: &&str| if entry.ends_with('.') { key.starts_with(entry) } else { key == entry };
        // A mirror remote would turn a plain `git push` into a push of every ref.
        let is_mirror_flag = key.starts_with("remote.") && key.ends_with(".mirror");
        !is_mirror_flag && !NOT_INHERITED.iter().any(is_listed)
    });
    // ssh gives up when it cannot make its control socket, and `~/.ssh` is read-only. A running master is still used.
    if source.get("core.sshcommand").is_none()
        && ssh_control_folder(home).is_some_and(|folder| home.join(".ssh").starts_with(folder))
    {
        all.push(Setting::new("core.sshcommand", "ssh -o ControlMaster=no"));
    }
    for Setting { key, value } in &mut all {
        let text = value.to_str_lossy();
        let folder = match key.as_str() {
            "core.hookspath" if text.starts_with(".git/") => Some(mirror.source.join(&*text)),
            _ if is_remote_url(key) && !text.starts_with(['/', '~']) && !remote::is_url(&text) => {
                // What is no folder there may be a short name that `insteadOf` expands.
                remote::local_path(&text, &mirror.source, home).filter(|folder| folder.exists())
            }
            _ => None,
        };
        if let Some(folder) = folder {
            *value = paths::to_bytes(&folder).into_owned().into();
        }
    }
    Ok(all)
}

/// What `includeIf "gitdir:…"` gives the source, and would not give the private repository.
fn conditional(mirror: &Mirror, source: &Settings) -> Result<Vec<Setting>> {
    if !source.outer.iter().any(|setting| setting.key.starts_with("includeif.gitdir")) {
        return Ok(Vec::new());
    }
    let private = Settings::of(&Git::on_git_dir(&source.env, &mirror.common, None))?;
    let (there, here) = (settings::by_key(&source.outer), settings::by_key(&private.outer));
    let differs = |Setting { key, value }: &&Setting| {
        let (there, here) = (there.get(key.as_str()), here.get(key.as_str()));
        // Of a list, only the additions are needed, but its last value has to stay the last.
        there != here
            && (here.is_none_or(|here| !here.contains(&value)) || there.and_then(|all| all.last()) == Some(&value))
    };
    Ok(source.outer.iter().filter(differs).cloned().collect())
}

fn is_remote_url(key: &str) -> bool {
    key.starts_with("remote.") && (key.ends_with(".url") || key.ends_with(".pushurl"))
}

/// The bare repositories on this machine that are remotes of the one at `root`. A push has to write to them.
pub(crate) fn remotes_on_disk(settings: &Settings, root: &Path, home: &Path) -> Vec<PathBuf> {
    let urls = settings.all().filter(|setting| is_remote_url(&setting.key));
    let folders = urls.filter_map(|setting| remote::local_path(&setting.value.to_str_lossy(), root, home));
    let spellings = folders.flat_map(|folder| [folder.with_added_extension("git"), folder]);
    let is_bare = |folder: &PathBuf| {
        let is_flagged = |setting: &Setting| setting.key == "core.bare" && setting.value == "true";
        folder.join("HEAD").is_file()
            && settings::read_file(&folder.join("config")).is_ok_and(|all| all.iter().any(is_flagged))
    };
    spellings.filter(is_bare).collect()
}
