//! Puts the launcher in the place of the host's shell, and hands it a ticket for each command.
//!
//! The host gets a link that has its real shell's name, since it chooses arguments by that name.
//! Beside the link is the plan for commands that come without a ticket.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use relay_sandbox::{DEFAULT_PLAN, Plan};
use sys::{At, Env, Memory, Result, files, os, paths};

use super::{Sandbox, plan};
use crate::access::policy::Policy;
use crate::model::context::Context;
use crate::model::install;
use crate::model::variables::Variables;

pub(crate) const TICKETS: &str = "tickets";

/// The links that this process has given out, each with the real shell.
#[derive(Default)]
struct Links(BTreeMap<PathBuf, PathBuf>);

pub(crate) fn shell_behind(memory: &Memory, link: &Path) -> Option<PathBuf> {
    memory.lock::<Links>().0.get(link).cloned()
}

/// Returns the path for the host to use as its shell.
pub(crate) fn install(context: &Context, directory: &Path, configured: Option<&Path>) -> Result<PathBuf> {
    let shell = configured
        .and_then(|link| shell_behind(&context.memory, link))
        .unwrap_or_else(|| hosts_choice(&context.env, configured));
    let identity =
        [&install::launcher(), &shell, &context.config_file, directory, &std::env::current_exe().unwrap_or_default()];
    let key = xxh3_64(&identity.map(|path| paths::to_bytes(path).into_owned()).join(&0));
    let link = context.state("shell").join(format!("{key:016x}")).join(paths::name_of(&shell));
    context.memory.lock::<Links>().0.insert(link.clone(), shell);
    // Every turn's start does it again, off the host's thread.
    if !link.exists() || !link.with_file_name(DEFAULT_PLAN).exists() || is_older_than_config(context, &link) {
        refresh(context, directory, &link)?;
    }
    Ok(link)
}

fn is_older_than_config(context: &Context, link: &Path) -> bool {
    let plan = context.clock.age(&link.with_file_name(DEFAULT_PLAN));
    [&context.config_file, &crate::model::project::registry::file(&context.config)]
        .iter()
        .any(|file| context.clock.age(file).is_some_and(|age| Some(age) <= plan))
}

/// As opencode chooses: its `shell` setting or else `$SHELL`, unless that is fish or nu.
fn hosts_choice(env: &Env, configured: Option<&Path>) -> PathBuf {
    let wanted = configured.map(Path::to_owned).or_else(|| env.get("SHELL").map(PathBuf::from));
    let wanted = wanted.filter(|shell| !["fish", "nu"].contains(&paths::name_of(shell).to_lowercase().as_str()));
    let defaults = cfg!(target_os = "macos").then_some("/bin/zsh").into_iter().chain(["bash"]).map(PathBuf::from);
    let mut found = wanted.into_iter().chain(defaults).filter_map(|shell| env.which(shell));
    found.find(|shell| paths::resolve(shell) != install::launcher()).unwrap_or_else(|| "/bin/sh".into())
}

/// Makes the link, and brings its default plan up to date: an unbound session's policy. A slash
/// command's template has no ticket, and neither would a model's command that lost its variable.
pub(crate) fn refresh(context: &Context, directory: &Path, link: &Path) -> Result<()> {
    let Some(program) = shell_behind(&context.memory, link) else { return Ok(()) };
    context.secure_state()?;
    let plan = match Sandbox::of_machine(context) {
        Sandbox::Enforced(backend) if context.serves(directory) => {
            let policy = Policy::new(context, directory, None);
            plan::prepare_folders(&policy, &Variables::new());
            plan::from_policy(&policy, backend)?.encode_for(&program)
        }
        _ => Plan::unconfined(program).encode(),
    };
    files::write_if_changed(&link.with_file_name(DEFAULT_PLAN), plan)?;
    files::touch(&link.with_file_name(DEFAULT_PLAN));
    match os::symlink(&install::launcher(), link) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        other => other.at(link),
    }
}

pub(crate) fn tickets(context: &Context) -> Result<PathBuf> {
    context.secure_state().map(|()| context.state(TICKETS))
}

fn ignored_marker(link: &Path) -> PathBuf {
    link.with_file_name("ignored-by-host")
}

pub(super) fn is_ignored_by_host(link: &Path) -> bool {
    ignored_marker(link).exists()
}

/// The launcher deletes its ticket, so one that outlives its command shows that the host ran another shell.
/// Returns whether that is news. It is remembered on disk, since the next message may get a new process.
pub(crate) fn check_receipt(link: &Path, ticket: &Path) -> bool {
    let was_ignored = files::parent(ticket).ends_with(TICKETS) && std::fs::remove_file(ticket).is_ok();
    let is_news = was_ignored != is_ignored_by_host(link);
    if is_news {
        let noted =
            if was_ignored { files::write(&ignored_marker(link), "") } else { files::remove(&ignored_marker(link)) };
        _ = noted
            .inspect_err(|error| tracing::error!(%error, was_ignored, "the host's use of the launcher not recorded"));
    }
    is_news && was_ignored
}
