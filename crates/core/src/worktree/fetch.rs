//! Updates a main copy's remote-tracking refs, and nothing else of it.

use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use git::Git;
use git::settings::Settings;
use sys::lock::{Lock, Mode};
use sys::{Env, Error, Result, files};

use crate::model::Progress;
use crate::model::context::Context;
use crate::model::project::Project;

#[derive(Serialize, Deserialize)]
struct LastFetch {
    began: SystemTime,
    ended: SystemTime,
    failures: Vec<String>,
}

/// Returns a note for each remote that failed. Callers that wait together share one fetch.
pub(crate) fn fetch(
    context: &Context,
    project: &Project,
    settings: &Settings,
    progress: Progress,
) -> Result<Vec<String>> {
    let remotes = remotes(settings);
    if remotes.is_empty() {
        return Ok(Vec::new());
    }
    progress(&format!("Fetching {}", project.name));
    let (asked, limit) = (SystemTime::now(), Duration::from_secs(context.config.worktree.fetch_timeout.into()));
    let lock_file = context.state("locks/fetch").join(&project.id);
    let Ok(_lock) = Lock::wait(&lock_file, Mode::Exclusive, limit * 2 + Duration::from_secs(5), "a fetch") else {
        return Ok(vec!["Another fetch did not end in time, so the base may be out of date.".into()]);
    };
    let memo = context.state("fetches").join(&project.id);
    // A remote that has just kept someone else waiting in vain is not waited for again.
    let is_recent = |last: &LastFetch| {
        let timed_out = last.ended.duration_since(last.began).is_ok_and(|took| took >= limit);
        (asked..=SystemTime::now()).contains(if timed_out { &last.ended } else { &last.began })
    };
    if let Some(last) = files::read_json(&memo).ok().flatten().filter(is_recent) {
        return Ok(last.failures);
    }

    let began = SystemTime::now();
    let failures =
        all_at_once(&Vec::from_iter(remotes), |remote| fetch_one(&context.env, project, settings, remote, limit));
    let last = LastFetch { began, ended: SystemTime::now(), failures };
    files::write_json(&memo, &last)?;
    Ok(last.failures)
}

/// Returns a note for each remote that failed.
fn all_at_once(remotes: &[&str], fetch: impl Fn(&str) -> Result<()> + Sync) -> Vec<String> {
    std::thread::scope(|scope| {
        let fetches: Vec<_> = remotes.iter().map(|remote| (remote, scope.spawn(|| fetch(remote)))).collect();
        let failures = fetches.into_iter().filter_map(|(remote, fetch)| {
            let error = fetch.join().unwrap_or_else(|_| Err(Error::panicked())).err()?.to_string();
            let cause = error.lines().next().unwrap_or_default();
            Some(format!("Could not fetch {remote}, so the base may be out of date: {cause}"))
        });
        failures.collect()
    })
}

fn remotes(settings: &Settings) -> std::collections::BTreeSet<&str> {
    let names = settings.all().filter_map(|setting| setting.key.strip_prefix("remote.")?.strip_suffix(".url"));
    let is_skipped = |name: &str| {
        ["skipfetchall", "skipdefaultupdate"]
            .iter()
            .any(|key| settings.flag(&format!("remote.{name}.{key}")) == Some(true))
    };
    names.filter(|name| !is_skipped(name)).collect()
}

fn fetch_one(env: &Env, project: &Project, settings: &Settings, remote: &str, limit: Duration) -> Result<()> {
    // A mirror's refspecs, and pruning, would change the main copy's own branches and tags.
    let key = format!("remote.{remote}.fetch");
    let configured = settings.all().filter(|setting| setting.key == key).map(|setting| setting.value.to_str_lossy());
    let mut refspecs: Vec<_> =
        configured.filter(|spec| spec.contains(":refs/remotes/") || spec.starts_with('^')).collect();
    if refspecs.iter().all(|spec| spec.starts_with('^')) {
        refspecs.push(format!("+refs/heads/*:refs/remotes/{remote}/*").into());
    }
    let options =
        ["--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules"];
    let git = Git::at(env, &project.main_copy);
    let fetch =
        git.network(["fetch"], limit).args(options).args(["--", remote]).args(refspecs.iter().map(|spec| &**spec));
    fetch.checked().map(drop).inspect_err(|error| tracing::warn!(project = project.id, remote, %error, "fetch failed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fetch_that_panics_has_failed() {
        let notes = all_at_once(&["good", "bad"], |remote| if remote == "good" { Ok(()) } else { panic!("a fault") });
        assert_eq!(notes, [format!("Could not fetch bad, so the base may be out of date: {}", Error::panicked())]);
    }
}
