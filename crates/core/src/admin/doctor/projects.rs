//! Whether git works, and whether each project could be switched to.

use sys::program::Program;
use sys::{Env, Result, os, paths, text};

use super::Check;
use crate::access::policy::Policy;
use crate::model::context::Context;
use crate::model::project::Project;
use crate::worktree::base;

pub(super) fn git(env: &Env, check: &mut Check) -> Result<()> {
    match Program::new(env, "git").arg("--version").checked() {
        Ok(output) if git::merge::is_too_old(&output.text()) => {
            let (major, minor) = git::merge::OLDEST_GIT;
            check.warning(
                format!("{} cannot make the merges of update and merge", output.text()),
                format!("Upgrade git to {major}.{minor} or later"),
            );
        }
        Ok(output) => check.ok(output.text()),
        Err(error) => {
            check.problem(error.to_string(), "Install git: fetching, pushing and the agents' commits need it")
        }
    }
    Ok(())
}

pub(super) fn all(check: &mut Check, context: &Context) -> Result<()> {
    let scan_dir = &context.config.projects.scan_dir;
    if context.projects.is_empty() {
        let remedy = format!("Run `opencode-relay init FOLDER`, or clone a repository into {}", scan_dir.display());
        check.warning("there are no projects", remedy);
    }
    context.projects.iter().for_each(|project| one(check, context, project));

    let known: Vec<_> = context.projects.iter().map(|project| paths::resolve(&project.main_copy)).collect();
    let unlisted = crate::model::project::repositories_in(scan_dir)
        .into_iter()
        .filter(|folder| !known.contains(&paths::resolve(folder)));
    let names: Vec<_> = unlisted.map(|folder| paths::name_of(&folder)).collect();
    if !names.is_empty() && !context.config.projects.items.is_empty() {
        check.warning(
            format!("[[projects.items]] turns the scan off, and does not list {}", text::some_of(&names, 10)),
            format!("If they should be projects, run `opencode-relay init {}`", scan_dir.display()),
        );
    }
    Ok(())
}

fn one(check: &mut Check, context: &Context, project: &Project) {
    let (id, folder, before) = (&project.id, project.main_copy.display(), check.findings.len());
    let main = match git::open(&project.main_copy) {
        Ok(main) => main,
        Err(error) => {
            let remedy = "Correct its repo_path, or make `git status` work there";
            return check.problem(format!("{id}: {folder} cannot be opened ({error})"), remedy);
        }
    };
    let base = match base::choose(&context.env, &main, project, &context.config.worktree.remote) {
        Ok(base) => base,
        Err(error) => {
            let cause = error.to_string();
            let cause = cause.rsplit_once(". Ask the user").map_or(cause.as_str(), |(cause, _)| cause);
            return check.problem(format!("{id}: {cause}"), "Correct its base_branch, or fetch that branch");
        }
    };
    if !os::is_writable(main.commondir()) {
        let summary = format!("{id}: {} is read-only, so no branch can be made in it", main.commondir().display());
        check.problem(summary, "Check its owner and mode");
    }
    if Policy::new(context, &context.home, None).locate(&project.main_copy).1.is_writable() {
        check
            .warning(format!("{id}: guard.allow_paths lets agents change its main copy"), "Make that pattern narrower");
    }
    let run = |arguments: [&str; 2]| git::Git::at(&context.env, &project.main_copy).run(arguments).run();
    if run(["var", "GIT_AUTHOR_IDENT"]).is_ok_and(|output| !output.succeeded()) {
        let remedy = "Set user.name and user.email with `git config --global`";
        check.warning(format!("{id}: git knows no author, so agents cannot commit"), remedy);
    }
    let attributes = std::fs::read_to_string(project.main_copy.join(".gitattributes")).unwrap_or_default();
    if attributes.contains("filter=lfs") && run(["lfs", "version"]).is_ok_and(|output| !output.succeeded()) {
        check.warning(format!("{id}: it uses Git LFS, which is not installed"), "Install git-lfs");
    }
    if check.findings.len() == before {
        let start =
            if base.commit.is_some() { format!("work starts from {}", base.label()) } else { "no commits yet".into() };
        check.ok(format!("{id}: {folder}, {start}"));
    }
}
