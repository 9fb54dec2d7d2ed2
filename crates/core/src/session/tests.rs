use serde_json::json;

use crate::testing::*;

#[test]
fn a_damaged_state_file_never_frees_a_session_and_a_switch_recovers() {
    let home = Home::new();
    let mut session = home.bound();
    session.run("echo work > kept");
    each(["", "{\"project_id", "null", "{}", "\0\0\0"], |damage| {
        put(&home.state, &[(&format!("{}.json", session.name), damage)]);
        says(&session.refused("write", json!({ "filePath": "~/loose", "content": "x" })), "switch_project");
        says(&session.refused("bash", json!({ "command": "touch ~/loose" })), "switch_project");
        session.switch();
        assert_eq!(session.run("cat kept"), "work");
    });
    assert!(!exists(format!("{}/loose", home.dir)));
}

#[test]
fn a_subagent_cannot_switch_leave_register_or_clean_up() {
    let home = Home::new();
    let root = home.bound();
    let child = root.subagent();
    let calls = [
        ("switch_project", json!({ "project_id": "app" })),
        ("leave_project", json!({})),
        ("register_project", json!({ "dir": home.repo("lib") })),
        ("cleanup_worktrees", json!({})),
    ];
    each(calls, |(tool, args)| says(&child.fails(tool, args), "a subagent cannot"));
}

#[test]
fn a_subagent_gets_the_reading_actions_only() {
    let home = Home::new();
    let root = home.bound();
    let child = root.subagent();
    each(["status", "diff", "checkpoints"], |action| _ = child.act(action));
    each(["update", "undo", "redo", "merge", "discard"], |action| {
        says(&child.fails("worktree", json!({ "action": action })), "subagent cannot");
    });
    says(&root.fails("worktree", json!({ "action": "revert" })), "one of status, diff");
}

#[test]
fn a_turn_does_not_write_into_home_after_a_second_process_has_left_the_project() {
    let home = Home::new();
    let mut session = home.bound();
    let second = crate::Caller::new(&home.process(&[], Default::default()), &session.caller.session_id);
    crate::leave_project(&second).unwrap();
    let args = json!({ "filePath": "new.txt", "content": "x" });
    says(&session.refused("write", args.clone()), "Another message has meanwhile moved");
    session.switch();
    session.must("write", args);
}
