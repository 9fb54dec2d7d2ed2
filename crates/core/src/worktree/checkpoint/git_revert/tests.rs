//! Every name here has `undo` in it, so that `cargo test undo` runs these too.

use crate::testing::*;

const LAST_COMMIT_AND_STATUS: &str = "git log -1 --format=%s; git status --porcelain";

fn state_of(home: &Home, session: &Agent) -> (Tree, String) {
    let look = r#"git rev-parse HEAD --symbolic-full-name HEAD; git ls-files --stage; git stash list
        git status | grep -v "'origin/\|detached\|any branch"
        git for-each-ref refs/heads | grep -v heads/opencode/ || true"#;
    (tree(&session.workdir), home.sh_in(&session.workdir, look))
}

fn goes_back_and_forth(mode: &str) {
    let (n, mine) = (&commit("n", "n"), &commit("a", "mine"));
    // What comes before the turn, and the turn. `theirs` is a branch of the user's that conflicts with `mine`.
    let anywhere: &[(&str, &str, &str)] = &[
        ("staging", "echo 1 > n; git add n; echo 2 > n", "git add n; git rm -q README.md; echo 3 > m; git add -N m"),
        ("an amended commit", n, "echo 2 > n; git commit -qa --amend -m better"),
        ("a hard reset", &format!("{n}; echo 2 > n"), "git reset -q --hard HEAD~"),
        ("a new branch", "true", &format!("git switch -qc $RANDOM$RANDOM; {n}")),
        (
            "a new branch on a pushed commit",
            &format!("{n}; git push -q origin HEAD"),
            "git switch -qc $RANDOM$RANDOM; echo m > m; git add m; git commit -qm m",
        ),
        ("a detached HEAD", "true", &format!("git switch -q --detach; {n}")),
        ("a merge of a colleague's work", "true", "git merge -q theirs"),
        ("a merge that stops", mine, "! git merge -q theirs"),
        ("the end of a merge", &format!("{mine}; ! git merge -q theirs"), "echo both > a; git commit -qam merged"),
        ("a rebase that stops", mine, "! git rebase -q theirs"),
        (
            "the end of a rebase",
            &format!("{mine}; ! git rebase -q theirs"),
            "echo both > a; git add a; git rebase --continue",
        ),
    ];
    let if_private: &[(&str, &str, &str)] = &[
        ("a stash", "echo 2 >> README.md", "git stash -q"),
        ("a popped stash", "echo 2 >> README.md; git stash -q", "git stash pop -q"),
        ("a deleted branch", &format!("git switch -qc side; {n}; git switch -q -"), "git branch -qD side"),
        (
            "a reset that git then forgets",
            &format!("{n}; echo 2 > m; git add m; echo 3 > m"),
            &format!("git reset -q --hard HEAD~; {PRUNE}"),
        ),
    ];
    let home = Home::in_mode(mode, FILES);
    home.sh("git switch -qc theirs; commit a theirs; commit b; git switch -q main");
    each(anywhere.iter().chain(if_private.iter().filter(|_| mode == "private")), |(_, first, second)| {
        let session = home.bound();
        let [before, after] = [first, second].map(|command| {
            session.run(command);
            session.next_turn();
            state_of(&home, &session)
        });
        session.act("undo");
        assert_eq!(state_of(&home, &session), before, "undo");
        home.sh_in(&session.workdir, PRUNE);
        session.act("redo");
        assert_eq!(state_of(&home, &session), after, "redo");
        let checked = home.sh_in(&session.workdir, "git fsck --no-dangling 2>&1");
        lacks(&checked, "missing");
        lacks(&checked, "broken");
    });
}

#[test]
fn undo_and_redo_restore_a_private_git_directory() {
    goes_back_and_forth("private");
}

#[test]
fn undo_and_redo_restore_a_shared_git_directory() {
    goes_back_and_forth("shared");
}

#[test]
fn undo_takes_a_commit_off_the_plugins_branch_in_the_main_copy_and_redo_puts_it_back() {
    let home = Home::in_mode("private", FILES);
    each(["true", "git switch -qc side", "git switch -q main"], |first| {
        let session = home.bound();
        let published = || home.sh(&format!("git log -1 --format=%s {}", session.branch));
        session.turn(first);
        // Rows within one second would otherwise make the very same commit.
        session.turn(&commit("n", &session.branch));
        session.act("undo");
        assert_eq!(published(), "initial");
        session.act("redo");
        session.end_turn();
        assert_eq!(published(), "n");
    });
}

#[test]
fn undo_leaves_commits_that_were_pushed_or_merged_with_the_colleagues_files_that_they_brought() {
    let home = Home::with("worktree.allow_merge = true", FILES);
    let session = home.bound();
    home.upstream(&[("theirs", "theirs\n")]);
    let [pushed, local, landed] = ["pushed", "local", "landed"].map(|name| commit(name, name));
    session.turn(&format!("git pull -q origin main; {pushed}; git push -qu origin HEAD; {local}"));
    let wanted = r"others' commits that stay: theirs\.\nThe commits up to [0-9a-f]+ were already pushed or merged";
    fits(&session.act("undo"), wanted);
    assert_eq!(session.run(LAST_COMMIT_AND_STATUS), "pushed\n D pushed");

    session.turn("git checkout -q .");
    session.run(&landed);
    session.act("merge");
    says(&session.act("undo"), "already pushed or merged");
    assert_eq!(session.run(LAST_COMMIT_AND_STATUS), "landed\n D landed");
}

#[test]
fn undo_leaves_the_users_commits_and_staged_files() {
    let home = Home::in_mode("private", FILES);
    let session = home.bound();
    session.turn(&commit("first", "first"));
    home.sh_in(&session.workdir, "echo mine > staged; git add staged");
    session.act("undo");
    assert_eq!(session.turn(LAST_COMMIT_AND_STATUS), "initial\nA  staged");

    session.turn("echo 2 > second; git add second; git commit -qm second second");
    home.sh_in(&session.workdir, "git commit -qm mine");
    says(&session.act("undo"), "commits made then or since remain");
    assert_eq!(session.run(LAST_COMMIT_AND_STATUS), "mine\n D second");
}

#[test]
fn undo_takes_back_a_submodules_commit_and_its_deletion() {
    let home = Home::in_mode("private", FILES);
    home.sh(&format!("git submodule -q add {} lib; git commit -qm lib", home.repo(&format!("{}/library", home.tmp))));
    let session = home.bound();
    let before = state_of(&home, &session);
    each([&format!("(cd lib; {}); git commit -qam lib", commit("n", "n")), "rm -rf lib"], |command| {
        session.next_turn();
        session.run(command);
        session.act("undo");
        assert_eq!(state_of(&home, &session), before);
    });
    put(&session.workdir, &[("lib/README.md", "edited\n")]);
    assert_eq!(session.run("git status --porcelain"), "M lib");
    fits(&session.file("lib/.git").unwrap(), "^gitdir: ");
}
