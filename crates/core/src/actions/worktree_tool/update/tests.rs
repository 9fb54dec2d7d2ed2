use serde_json::json;

use crate::testing::*;

fn leave_conflicts(session: &Agent) -> String {
    session.must("worktree", json!({ "action": "update", "leave_conflicts": true }))
}

#[test]
fn it_keeps_staged_unstaged_and_untracked_work() {
    each(MODES, |mode| {
        let home = Home::in_mode(mode, NUMBERED);
        let session = home.bound();
        session.run(
            "echo c >> c.txt; git commit -qam c; sed -i s/1/staged/ a.txt; git add a.txt
            sed -i s/5/unstaged/ a.txt; echo new > new.txt",
        );
        session.must("read", json!({ "filePath": "a.txt" }));
        let theirs = home.upstream(&[("a.txt", &LINES.replace('9', "theirs")), ("added.txt", "added\n")]);
        let main = home.main_copy();

        says(&session.act("update"), "Brought in 1 commit from main, changing 2 files");
        assert_eq!(session.run("git rev-parse HEAD^2"), theirs);
        let work = session.run("git status --porcelain; git diff --cached | grep '^+[a-z]'; git diff | grep '^+[a-z]'");
        assert_eq!(work, "MM a.txt\n?? new.txt\n+staged\n+unstaged");
        assert_eq!(session.file("a.txt").unwrap(), "staged\n2\n3\n4\nunstaged\n6\n7\n8\ntheirs\n");
        assert_eq!(home.main_copy(), main);
        says(&session.act("update"), "Already up to date");
        session.edit("a.txt", "2", "two");
        assert_eq!(session.next_turn(), "");
    });
}

#[test]
fn a_conflict_changes_nothing_unless_it_is_to_be_left_for_resolving() {
    let home = Home::with("", NUMBERED);
    let session = home.bound();
    session.run("sed -i s/1/mine/ a.txt; git commit -qam mine; sed -i s/9/draft/ b.txt");
    let theirs = LINES.replace('1', "theirs");
    home.upstream(&[("a.txt", &theirs), ("b.txt", &theirs)]);
    let look = "git rev-parse HEAD; git ls-files --stage; git stash list";
    let state = || (tree(&session.workdir), home.sh_in(&session.workdir, look));
    let before = state();
    says(&session.act("update"), "conflicts with this work in: a.txt. Nothing was changed");
    assert_eq!(state(), before);

    says(&leave_conflicts(&session), "conflicts in: a.txt");
    assert_eq!(session.run("git status --porcelain"), "UU a.txt\nMM b.txt");
    fits(&session.file("a.txt").unwrap(), "^<{7} HEAD\nmine\n={7}\ntheirs\n>{7} origin/main\n");
    session.run("echo resolved > a.txt; git add a.txt; git commit -q --no-edit");
    assert_eq!(session.run("git rev-list --count --merges HEAD; git diff | grep '^+[a-z]'"), "1\n+draft");
}

#[test]
fn uncommitted_work_that_conflicts_and_an_ignored_file_in_the_way_stop_it() {
    let home = Home::with("", NUMBERED);
    let session = home.bound();
    session.run("echo mine > new.txt; echo notes > keep.log");
    home.upstream(&[("new.txt", "theirs\n")]);
    says(&session.act("update"), "conflicts with this work in: new.txt");
    leave_conflicts(&session);
    fits(&session.file("new.txt").unwrap(), "mine\n=+\ntheirs");

    session.run("git checkout -q new.txt");
    home.upstream(&[(".gitignore", ""), ("keep.log", "theirs\n")]);
    fits(&session.fails("worktree", json!({ "action": "update" })), "exist here, ignored.*: keep.log");
    assert_eq!(session.file("keep.log").unwrap(), "notes\n");
}

#[test]
fn it_replaces_neither_an_ignored_folder_with_a_file_nor_the_reverse() {
    each([("x.log/db", "x.log"), ("x.log", "x.log/new")], |(ours, theirs)| {
        let home = Home::with("", NUMBERED);
        let session = home.bound();
        put(&session.workdir, &[(ours, "precious\n")]);
        home.upstream(&[(".gitignore", ""), (theirs, "theirs\n")]);
        says(&session.fails("worktree", json!({ "action": "update" })), "exist here, ignored");
        assert_eq!(session.file(ours).unwrap(), "precious\n");
    });
}

#[test]
fn it_works_in_a_sparse_partial_clone() {
    let home = Home::with("", &[("in/a", LINES), ("out/b", LINES)]);
    home.clone_again("--sparse --filter=blob:none");
    home.sh("git sparse-checkout set in");
    let session = home.bound();
    session.run("sed -i s/1/mine/ in/a; git commit -qam mine; sed -i s/5/draft/ in/a");
    home.upstream(&[("in/a", &LINES.replace('9', "theirs")), ("out/b", "changed\n"), ("out/c", "new\n")]);
    session.act("update");
    assert_eq!(session.run("git status --porcelain; ls; grep '[a-z]' in/a"), "M in/a\nin\nmine\ndraft\ntheirs");
}

#[test]
fn leaving_conflicts_keeps_other_staged_work_and_modes_and_names_a_conflict_that_has_no_markers() {
    let home = Home::with("", &[NUMBERED, &[("d.bin", "\0")]].concat());
    let session = home.bound();
    session.run(
        r"sed -i s/1/mine/ a.txt b.txt; git add a.txt b.txt; git show HEAD:b.txt > b.txt
        printf '\0m' > d.bin; chmod 600 c.txt",
    );
    home.upstream(&[("a.txt", &LINES.replace('1', "theirs")), ("c.txt", "theirs\n"), ("d.bin", "\0t")]);
    fits(&leave_conflicts(&session), "no markers.*: d.bin");
    assert_eq!(session.run("git show :b.txt | head -1; stat -c %a c.txt"), "mine\n600");
}
