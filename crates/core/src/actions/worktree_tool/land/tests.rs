use crate::testing::*;

const ALLOWED: &str = "worktree.allow_merge = true";

#[test]
fn merge_is_the_agents_only_where_the_project_allows_it() {
    let home = Home::with("", NUMBERED);
    let session = home.bound();
    session.run("echo x >> a.txt; git commit -qam x");
    let main = home.main_copy();
    fits(&session.act("merge"), "(?s)allow_merge = true.*git push -u origin HEAD.*git merge opencode/");
    assert_eq!(home.main_copy(), main);

    home.configure("projects.items = [{ id = 'app', allow_merge = true }]");
    session.run("touch stray");
    says(&session.act("merge"), "not committed: stray");
    session.run("rm stray");
    put(&home.main, &[("a.txt", "in the way\n"), ("b.txt", "the user's draft\n")]);
    says(&session.act("merge"), "main copy is not clean in files that the merge needs: a.txt. ");
    home.commit(&[("a.txt", &format!("{LINES}y\n"))]);
    says(&session.act("merge"), "conflicts with main in: a.txt");

    home.commit(&[("a.txt", LINES)]);
    says(&session.act("merge"), "Merged 1 commit into main");
    let merged = home.sh("git status --porcelain; tail -1 a.txt; cat b.txt; git log -1 --format=%an");
    assert_eq!(merged, "x\nthe user's draft\nTest");
    says(&session.act("merge"), "already has all");
}

/// With no sandbox, a hook that ran would leave its mark.
#[test]
fn merge_runs_none_of_the_agents_hooks_and_leaves_the_users_other_branch_checked_out() {
    let home = Home::with(ALLOWED, NUMBERED);
    // From git 2.54, the config can name hooks too.
    home.sh("git config core.hooksPath hooks
        git config hook.a=b.event post-merge; git config hook.a=b.command hooks/post-merge");
    let (session, mark) = (home.bound(), format!("{}/escaped", home.dir));
    put(&session.workdir, &[("hooks/post-merge", &format!("#!/bin/sh\ntouch {mark}\n"))]);
    session.run("git add -A; git commit -qm hook");
    says(&session.act("merge"), "Merged 1 commit");
    assert!(!exists(mark));

    home.sh("git switch -qc side");
    session.run(&commit("x", "x"));
    session.act("merge");
    assert_eq!(home.sh("git branch --show-current; git show main:x; git status --porcelain"), "side\nx");
}

#[test]
fn merge_takes_neither_one_of_the_users_branches_nor_work_with_a_dirty_submodule() {
    let home = Home::with(ALLOWED, NUMBERED);
    let library = home.repo(&format!("{}/library", home.tmp));
    home.sh(&format!("git submodule -q add {library} lib; git commit -qm lib; git push -q"));
    home.sh("git switch -qc draft; git commit -q --allow-empty -m draft; git switch -q main");
    let session = home.bound();
    session.run("git commit -q --allow-empty -m mine; git checkout -q draft");
    says(&session.act("merge"), "not on this worktree's branch");
    session.run("git checkout -q -; echo x >> lib/README.md");
    says(&session.act("status"), "M lib (uncommitted)");
    says(&session.act("merge"), "not committed: lib");
}
