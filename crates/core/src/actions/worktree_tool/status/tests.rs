use std::collections::BTreeSet;

use serde_json::json;

use crate::Actor;
use crate::testing::*;
use crate::worktree_tool::{Action, act_on_worktree};

fn diff(session: &Agent, path: &str) -> String {
    session.must("worktree", json!({ "action": "diff", "paths": [path] }))
}

/// The lines below the counts.
fn listed(session: &Agent) -> Vec<String> {
    session.act("status").replace(" (uncommitted)", "").lines().skip(2).map(Into::into).collect()
}

#[test]
fn it_lists_what_git_would_commit_when_files_and_folders_swap_places_staged_or_not() {
    let names = ["file", "folder/a", "folder/b", "deep/er/only", "deep.txt", "run", "link", "staged/x"];
    let home = Home::with("", &names.map(|name| (name, name)));
    let session = home.bound();
    let ask_git = "export GIT_INDEX_FILE=$TMPDIR/index; git read-tree HEAD; git add -A
        git -c core.quotePath=false diff --cached --name-only";
    let steps = [
        "rm file; mkdir file; echo 1 > file/in",
        "rm -r folder; echo 2 > folder",
        "rm -r deep",
        "chmod +x run; ln -sf run link",
        "git rm -qr staged; mkdir -p 新/a; echo 3 > 新/a/b",
    ];
    each(steps, |step| {
        session.run(step);
        let report = act_on_worktree(Actor::Agent(&session.caller), None, &Action::Status, &|_| {}).unwrap();
        let wanted = home.sh_in(&session.workdir, ask_git).lines().map(String::from).collect();
        assert_eq!(BTreeSet::from_iter(report.files), wanted);
    });
}

#[test]
fn it_sees_a_squash_merge() {
    let home = Home::with("", NUMBERED);
    let session = home.bound();
    session.turn("echo x >> a.txt; git commit -qam x");
    home.sh(&format!("git merge -q --squash {}; git commit -qm squashed", session.branch));
    says(&session.act("status"), "behind, merged.");
    lacks(&session.must("list_project", json!({})), "worktrees");
}

#[test]
fn diff_gives_a_summary_then_lines_on_request_and_nothing_hidden() {
    let home = Home::with("guard.deny_paths = ['**/*.key']", NUMBERED);
    let session = home.bound();
    home.sh_in(&session.workdir, "commit x.key secret");
    session.run("echo ten >> a.txt; echo new > 新.txt");
    lacks(&session.act("diff"), "ten");
    fits(&diff(&session, "a.txt"), r"(?s)^diff --git a/a.txt.*\+ten\n$");
    let all = diff(&session, ".");
    says(&all, "+new");
    lacks(&all, "secret");
    says(&session.fails("worktree", json!({ "action": "diff", "paths": ["b.txt"] })), "nothing has changed there");
}

#[test]
fn a_diff_that_is_too_long_once_it_is_text_is_left_out() {
    let home = Home::new();
    let session = home.bound();
    let line = [&[0xe9; 99][..], b"\n"].concat();
    std::fs::write(format!("{}/latin1.txt", session.workdir), line.repeat(200)).unwrap();
    assert_eq!(diff(&session, "."), "Left out, as too long for one reply or hidden: latin1.txt.");
}

#[test]
fn line_endings_and_filters_make_no_false_changes() {
    let home = Home::with("", NUMBERED);
    home.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'");
    home.commit(&[(".gitattributes", "*.txt text eol=crlf\n*.rot filter=rot\n"), ("x.rot", "plain\n")]);
    let session = home.bound();
    says(&session.act("status"), "No changes");
    session.run(r"printf '10\r\n' >> a.txt");
    says(&session.act("status"), "1 file changed, +1 -0");
}

#[test]
fn it_agrees_with_git_on_every_kind_of_index_and_honours_attributes() {
    let attributes = (".gitattributes", "*.lock -diff\n");
    let home = Home::with("", &[attributes, ("a.lock", "1\n"), ("d/a", "a\n"), ("d/e/b", "b\n"), ("d/z", "z\n")]);
    let session = home.bound();
    session.run("echo 2 >> a.lock; echo new > d/m; rm d/z; echo more >> d/e/b");
    let steps = [
        "true",
        "git add d/e",
        "git update-index --index-version 4",
        "git add -N d/m",
        "git add d/m; git update-index --split-index",
    ];
    each(steps, |step| {
        session.run(step);
        assert_eq!(listed(&session), ["M a.lock", "M d/e/b +1 -0", "A d/m +1 -0", "D d/z +0 -1"]);
    });
}

#[test]
fn status_lists_and_update_pass_over_large_files_an_unreadable_folder_and_a_repository_with_no_commit() {
    let home = Home::with("", NUMBERED);
    let session = home.bound();
    session.run(
        "truncate -s 20M big.csv; git init -q inner; echo x > inner/x; echo 10 >> a.txt
        mkdir closed; echo x > closed/x; chmod 0 closed",
    );
    home.commit(&[("a.txt", &LINES.replace('1', "theirs"))]);
    let objects = || home.sh(&format!("find {}/.git/objects .git/objects -type f | wc -l", session.own_folder()));
    // The second kind of index is left to git.
    each(["true", "git update-index --split-index"], |step| {
        session.run(step);
        let (before, mut lines) = (objects(), listed(&session));
        // Root can read it.
        lines.retain(|line| !line.contains("closed"));
        assert_eq!(lines, ["M a.txt +1 -0", "A big.csv", "A inner", "No conflict with main."]);
        says(&session.must("list_project", json!({})), "uncommitted files");
        assert_eq!(objects(), before);
    });
    says(&session.act("update"), "Brought in 1 commit");
    assert_eq!(session.run("git cat-file -e $(git hash-object big.csv) || echo absent"), "absent");
    fits(&session.act("discard"), "^Discarded");
}
