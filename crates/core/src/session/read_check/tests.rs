use serde_json::{Value, json};

use crate::testing::*;

fn lines() -> String {
    (1..=40).map(|n| format!("line {n}.\n")).collect()
}

fn home() -> Home {
    let text = lines();
    Home::with("", &["f.txt", "g.txt", "h.txt"].map(|name| (name, text.as_str())))
}

fn editing(file: &str, old: &str) -> Value {
    json!({ "filePath": file, "oldString": old, "newString": format!("{old} edited") })
}

fn writing(file: &str) -> Value {
    json!({ "filePath": file, "content": "new\n" })
}

#[track_caller]
fn look_at(session: &Agent, file: &str) {
    session.must("read", json!({ "filePath": file }));
}

#[test]
fn a_file_that_was_never_seen_is_guarded_once_the_user_changes_it() {
    let home = home();
    let session = home.bound();
    session.must("edit", editing("h.txt", "line 2."));
    session.end_turn();
    home.sh_in(&session.workdir, "echo user >> f.txt");
    session.next_turn();
    home.sh_in(&session.workdir, "echo during the turn >> g.txt");
    says(&session.refused("edit", editing("f.txt", "line 2.")), "+user");
    says(&session.refused("edit", editing("g.txt", "line 2.")), "+during the turn");
    session.run("echo f.txt | xargs sed -i s/line/row/");
    session.refused("edit", editing("f.txt", "row 2."));
}

#[test]
fn write_needs_a_file_that_was_seen_or_made_bound_or_not() {
    let home = home();
    let (bound, unbound) = (home.bound(), home.separate_session());
    each([(&bound, &bound.workdir), (&unbound, &home.dir)], |(session, folder)| {
        session.run(r#"mkdir -p by-script; echo plain > plain; awk 'BEGIN { print 1 > "by-script/x" }'"#);
        put(folder, &[("users", "the user's\n"), ("appended", "the user's\n"), ("empty", "")]);
        session.run("echo more >> appended");
        each(["plain", "by-script/x", "fresh", "fresh", "empty"], |file| _ = session.must("write", writing(file)));
        each(["users", "appended"], |file| _ = session.refused("write", writing(file)));
        session.run("cat -n users");
        session.must("write", writing("users"));
    });
}

#[test]
fn neither_a_command_a_failed_edit_nor_a_subagents_read_hides_the_users_change() {
    let home = Home::new();
    put(&home.dir, &[("f.txt", &lines())]);
    let session = home.session();
    look_at(&session, "f.txt");
    session.fails("edit", editing("f.txt", "absent"));
    home.sh("echo user >> ~/f.txt");
    session.run("echo f.txt | xargs sed -i s/40/forty/; cat f.txt | wc -l");
    let child = session.subagent();
    look_at(&child, "f.txt");
    session.refused("edit", editing("f.txt", "line 2."));
    session.run("cat f.txt");
    session.must("edit", editing("f.txt", "line 2."));
}

#[test]
fn reading_one_part_does_not_excuse_overwriting_a_change_in_another() {
    let home = home();
    let session = home.bound();
    look_at(&session, "f.txt");
    put(&session.workdir, &[("f.txt", &lines().replace("line 35", "user 35"))]);
    session.must("read", json!({ "filePath": "f.txt", "limit": 10 }));
    session.refused("edit", editing("f.txt", "line 34.\nline 35.\nline 36."));
    session.refused("write", writing("f.txt"));
    session.must("edit", editing("f.txt", "line 2."));
    session.must("read", json!({ "filePath": "f.txt", "offset": 33, "limit": 5 }));
    session.must("write", writing("f.txt"));
}

#[test]
fn a_file_that_the_user_deleted_is_not_silently_made_again() {
    let home = home();
    let session = home.bound();
    look_at(&session, "f.txt");
    home.sh_in(&session.workdir, "rm f.txt");
    says(&session.refused("write", writing("f.txt")), "has deleted");
    session.must("write", writing("f.txt"));
}

#[test]
fn watched_files_reach_files_that_the_agent_never_touched() {
    let home = Home::with("guard.watched_files = ['~/notes/**/*.md']", FILES);
    put(&home.dir, &[("notes/a/plan.md", &lines()), ("notes/other.txt", &lines())]);
    let mut session = home.session();
    session.next_turn();
    session.resume();
    home.sh("echo user | tee -a ~/notes/a/plan.md ~/notes/other.txt");
    says(&session.next_turn(), "changed: notes/a/plan.md. ");
    session.refused("edit", editing("notes/a/plan.md", "line 2."));
    session.must("edit", editing("notes/other.txt", "line 2."));
}

#[test]
fn warn_lets_the_edit_through_and_off_and_instruct_required_reads_keep_quiet() {
    let home = home();
    let session = home.bound();
    let rows = [
        (
            "guard.read_before_edit = 'warn'\nguard.instruct_required_reads = false",
            r"(?s)^Edit applied successfully.\n\[opencode-relay\] Warning.*\+user",
        ),
        ("guard.read_before_edit = 'off'", r"^Edit applied successfully\.$"),
    ];
    each(rows, |(config, wanted)| {
        home.configure(config);
        look_at(&session, "f.txt");
        session.end_turn();
        home.sh_in(&session.workdir, "echo user >> f.txt");
        assert_eq!(session.next_turn(), "");
        fits(&session.must("edit", editing("f.txt", "line")), wanted);
    });
}

#[test]
fn a_command_that_would_plainly_wipe_unread_changes_is_refused_and_one_that_keeps_them_runs() {
    let home = home();
    let session = home.bound();
    session.run("touch own");
    home.sh_in(&session.workdir, "echo user >> f.txt; mkdir notes; echo user > notes/new.md");
    let wiping = [
        "git checkout .",
        "git restore f.txt",
        "git reset --hard",
        "git clean -fd",
        "sed -i 1d *.txt",
        "echo x > f.txt",
        "cp g.txt f.txt",
        "rm -r notes",
    ];
    each(wiping, |command| {
        fits(&session.refused("bash", json!({ "command": command })), "(?s)would wipe.*(f.txt|new.md)");
    });
    let harmless = [
        "git checkout g.txt",
        "git clean -f",
        "echo x >> f.txt",
        "touch f.txt",
        "git checkout -qb side",
        "git stash -qu && git reset -q --hard && git stash pop -q",
    ];
    each(harmless, |command| {
        let output = session.run(command);
        lacks(&output, "you have not read");
        lacks(&output, "you had not read");
    });
    // What is committed is not wiped by these.
    home.sh_in(&session.workdir, "git add -A; git commit -qm mine");
    assert_eq!(session.run("git checkout -q . && git reset -q --hard && git clean -qfd && tail -2 f.txt"), "user\nx");
    look_at(&session, "f.txt");
    session.run("echo x > f.txt");
}
