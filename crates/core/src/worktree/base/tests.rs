use serde_json::json;

use crate::testing::*;

fn configure_app(home: &Home, keys: &str) {
    home.configure(&format!("[[projects.items]]\nid = 'app'\n{keys}"));
}

#[test]
fn base_branch_is_a_ref_or_a_command_and_fetch_moves_only_remote_tracking_refs() {
    let home = Home::new();
    let first = home.sh("git rev-parse HEAD");
    let release = home.sh("git switch -qc release; commit r; git push -q origin release; git rev-parse HEAD
        git switch -q main; git branch -qD release");
    let newest = home.upstream(&[("up.txt", "up\n")]);
    let before = home.main_copy();
    let starts = [
        ("fetch = false", &first),
        ("", &newest),
        ("base_branch = 'main'", &first),
        ("base_branch = 'release'", &release),
        ("base_branch.command = 'echo origin/release; echo more'", &release),
    ];
    each(starts, |(keys, start)| {
        configure_app(&home, keys);
        assert_eq!(&home.bound().run("git rev-parse HEAD; git config --get-regexp '^branch.opencode' || true"), start);
    });
    let failures = [
        ("base_branch = 'nope'", "\"nope\", names no commit"),
        ("base_branch.command = 'echo oops >&2; exit 3'", "exited with 3: oops"),
    ];
    each(failures, |(keys, cause)| {
        configure_app(&home, keys);
        says(&home.session().fails("switch_project", json!({ "project_id": "app" })), cause);
    });
    assert_eq!(home.main_copy(), before);
}

#[test]
fn checkout_main_copy_is_honoured_only_on_a_clean_main_copy() {
    let config = "worktree.checkout_main_copy = true\nprojects.items = [{ id = 'app', base_branch = 'main' }]";
    let home = Home::with(config, FILES);
    home.sh("git switch -qc side; echo dirty >> README.md");
    says(&home.bound().notes, "unfinished changes");
    assert_eq!(home.sh("git branch --show-current; git restore README.md"), "side");
    home.bound();
    assert_eq!(home.sh("git branch --show-current"), "main");
}
