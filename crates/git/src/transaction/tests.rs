use relay_testing::Repo;

use super::*;

const STATE: &str =
    "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort; cat edited; git rev-parse HEAD; ls .git";

/// A file is edited, one is deleted, a folder becomes a link, and a file becomes a folder.
fn planned(repo: &Repo) -> Transaction {
    let mut change = Transaction::begin("test", &repo.path(".git/plan"), &repo.path(".git/staging")).unwrap();
    change.lock_index(&repo.path(".git")).unwrap();
    for name in ["deleted", "folder/inner", "file"] {
        change.write(&repo.path(name), None, 0).unwrap();
    }
    change.remove_folder(&repo.path("folder")).unwrap();
    let link = change.work_folder().join("link");
    os::symlink("edited".as_ref(), &link).unwrap();
    change.replace(&repo.path("folder"), None, Some(&link)).unwrap();
    change.write(&repo.path("file/new/inner"), Some(b"inner"), 0o600).unwrap();
    change.write(&repo.path("edited"), Some(b"new"), 0o755).unwrap();
    let [old, new] = ["main", "next"].map(|name| Some(repo.id(name).to_string()));
    change.move_ref(&repo.path(".git"), "refs/heads/main", old, new);
    change
}

fn repo() -> Repo {
    let repo = Repo::init();
    repo.sh("mkdir -m 750 folder; echo old | tee edited deleted file folder/inner; git add .; git commit -qm one
        git branch next $(git commit-tree -m two -p HEAD HEAD^{tree})");
    repo
}

/// As a kill leaves it after that many steps.
fn cut_off(repo: &Repo, steps: usize) -> usize {
    let mut change = planned(repo);
    change.save().unwrap();
    change.is_under_way = true;
    for (number, (path, step)) in change.plan.steps.iter().enumerate().take(steps) {
        change.plan.take_step(number, &paths::from_bytes(path), step).unwrap();
    }
    change.plan.steps.len()
}

#[test]
fn a_kill_after_any_step_is_taken_back() {
    let repo = repo();
    let (before, mut steps) = (repo.sh(STATE), 0);
    while steps <= cut_off(&repo, steps) {
        assert!(recover(&repo.path(".git/plan"), &Env::Process, None).unwrap().unwrap().ends_with("taken back."));
        assert_eq!(repo.sh(STATE), before, "after {steps} steps");
        steps += 1;
    }
}

#[test]
fn a_kill_after_the_ref_has_moved_keeps_it_all() {
    let (repo, whole) = (repo(), repo());
    cut_off(&repo, usize::MAX);
    repo.sh("git update-ref refs/heads/main next");
    assert!(recover(&repo.path(".git/plan"), &Env::Process, None).unwrap().unwrap().contains("is complete"));
    planned(&whole).commit(&Env::Process, None, &[]).unwrap();
    for repo in [repo, whole] {
        assert_eq!(repo.sh("cat folder file/new/inner; ls -d .git/{plan*,staging,*.lock} deleted || :"), "newinner");
        assert_eq!(repo.id("main"), repo.id("next"));
    }
}

#[test]
fn an_edit_is_overwritten_neither_on_the_way_there_nor_back() {
    let repo = repo();
    let change = planned(&repo);
    repo.sh("echo mine >> edited");
    assert!(change.commit(&Env::Process, None, &[]).unwrap_err().to_string().contains("Nothing was changed"));
    assert_eq!(repo.sh("cat edited deleted"), "old\nmine\nold");

    cut_off(&repo, usize::MAX);
    repo.sh("echo later >> edited");
    assert!(
        recover(&repo.path(".git/plan"), &Env::Process, None).unwrap().unwrap().contains("someone has changed since")
    );
    assert_eq!(repo.sh("cat edited .git/interrupted-*/*-edited file"), "newlater\nold\nmine\nold");
}
