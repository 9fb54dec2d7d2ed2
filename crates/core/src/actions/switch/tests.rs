use std::time::Duration;

use serde_json::{Value, json};

use crate::testing::*;

#[test]
fn the_tools_check_their_arguments() {
    let home = Home::new();
    let session = home.session();
    let rows = [
        ("switch_project", json!({}), "`project_id` to be a string"),
        ("switch_project", json!({ "project_id": ["app"] }), "`project_id` to be a string"),
        ("switch_project", json!({ "project_id": "../app" }), "The nearest is `app`"),
        ("register_project", json!({ "dir": "x", "moove": false }), "no argument \"moove\""),
        ("register_project", json!({ "dir": "x", "move": "false" }), "true or false"),
        ("register_project", json!({ "dir": " " }), "dir is empty"),
    ];
    each(rows, |(tool, args, wanted)| says(&session.fails(tool, args), wanted));
    says(&session.must("leave_project", json!({})), "in no project");
}

#[test]
fn a_session_keeps_several_worktrees_in_any_script_and_a_later_one_resumes_them() {
    let home = Home::new();
    let mut first = home.session();
    first.switch_to("登录 修复");
    assert_eq!(first.branch, "opencode/登录-修复");
    first.run("echo one > one.txt");
    first.switch_to("search");
    first.run("test ! -e one.txt; echo two > two.txt; git add -A; git commit -qm two");
    first.switch_to("idle");
    first.resume();

    let mut later = home.separate_session();
    let projects: Value = serde_json::from_str(&later.must("list_project", json!({}))).unwrap();
    let mut listed: Vec<String> = serde_json::from_value(projects[0]["worktrees"].clone()).unwrap();
    listed.sort();
    assert_eq!(listed, ["search: 1 commit", "登录-修复: 1 uncommitted file"]);
    later.switch_to("登录 修复");
    assert_eq!(later.run("cat one.txt"), "one");
    later.must("leave_project", json!({}));
    later.switch();
    assert_eq!(later.name, "登录-修复");
    later.switch_to("Search");
    assert_eq!(later.name, "search");
}

#[test]
fn a_name_cannot_leave_its_folder_or_take_one_of_the_users_branches() {
    let home = Home::with("worktree.branch_prefix = ''", FILES);
    let session = home.session();
    let error = |name: &str| session.fails("switch_project", json!({ "project_id": "app", "worktree": name }));
    let names = ["../../x", "/etc", ".relay", "a..b", "x.lock", "a\nb", &"x".repeat(300)];
    each(names, |name| says(&error(name), "cannot name a worktree"));
    says(&error("main"), "already has a branch");
    assert!(!exists(format!("{}/app", home.worktrees)));
}

#[test]
fn a_chat_sees_and_takes_only_its_own_work_unless_that_is_shared() {
    let home = Home::new();
    let in_chat = |key| home.session_in(&home.process(&[("CC_SESSION_KEY", key)], Duration::ZERO));
    let system_of_next_turn = |session: &Agent| {
        session.next_turn();
        session.system()
    };
    let mut old = in_chat("wecom:a");
    old.switch_to("login");
    old.run("echo draft > draft.txt");
    old.resume();

    let renewed = in_chat("wecom:a");
    let system = system_of_next_turn(&renewed);
    says(&system, "project app, worktree login: 1 uncommitted file");
    assert_eq!(system_of_next_turn(&renewed), system);

    let mut other = in_chat("wecom:b");
    lacks(&system_of_next_turn(&other), "login");
    each(["list_project", "cleanup_worktrees"], |tool| lacks(&other.must(tool, json!({})), "login"));
    says(&other.fails("switch_project", json!({ "project_id": "app", "worktree": "login" })), "is taken");
    says(&other.fails("worktree", json!({ "action": "diff", "name": "login" })), "no worktree is named");
    other.refused("read", json!({ "filePath": format!("{}/draft.txt", old.workdir) }));
    says(&home.session().must("list_project", json!({})), "login");

    home.configure("worktree.share_between_chats = true");
    other.switch_to("login");
    assert_eq!(other.run("cat draft.txt"), "draft");
}

#[test]
fn a_discarded_worktree_comes_back_whole_until_it_expires() {
    each(MODES, |mode| {
        let home = Home::with(&format!("worktree.git_dir = '{mode}'"), FILES);
        let mut session = home.session();
        session.switch_to("spike");
        session.run("echo a > a; git add a; git commit -qm a; echo b > b");
        says(&session.act("discard"), "For 7 days");
        assert!(!exists(&session.workdir));
        assert_eq!(session.run("pwd"), home.dir);
        lacks(&session.must("list_project", json!({})), "spike");
        says(&session.must("cleanup_worktrees", json!({})), "spike: kept, discarded");

        session.switch_to("spike");
        assert_eq!(session.run("cat a b"), "a\nb");
        session.act("discard");
        each([(6, "spike: kept, discarded"), (8, "spike: removed")], |(days, wanted)| {
            let later = home.session_in(&home.process(&[], sys::files::DAY * days));
            says(&later.must("cleanup_worktrees", json!({})), wanted);
        });
        assert_eq!(home.sh("git branch --format='%(refname:short)'"), "main");
    });
}

#[test]
fn after_discarding_its_unnamed_worktree_a_session_starts_afresh() {
    let home = Home::new();
    let mut session = home.bound();
    let (name, workdir) = (session.name.clone(), session.workdir.clone());
    put(&workdir, &[("old", "old")]);
    session.act("discard");
    session.switch();
    assert_eq!(session.file("old"), None);
    session.switch_to(&name);
    assert_eq!(read(format!("{workdir}/old")).unwrap(), "old");
}
