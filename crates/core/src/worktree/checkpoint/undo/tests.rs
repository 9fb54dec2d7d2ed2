use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::json;

use crate::testing::*;

const IGNORED: &str = "*.log\n.env\n";
const PROJECT: Files = &[("a.txt", LINES), ("dir/b.txt", LINES), (".gitignore", IGNORED)];

fn home() -> Home {
    Home::with("", PROJECT)
}

fn undo_to(session: &Agent, checkpoint: u32) {
    session.must("worktree", json!({ "action": "undo", "checkpoint": checkpoint }));
}

fn copies(session: &Agent) -> String {
    format!("{}/checkpoints/contents", session.own_folder())
}

#[track_caller]
fn holds(session: &Agent, files: Files) {
    each(files, |(name, text)| assert_eq!(session.file(name).as_deref(), Some(*text)));
}

#[test]
fn it_steps_back_turn_by_turn_or_to_a_checkpoint() {
    let home = home();
    let session = home.bound();
    for n in 1..=3 {
        session.say(&format!("turn {n}"));
        session.run(&format!("echo {n} > n; git add n; git commit -qm {n}"));
        session.say("a turn that only reads");
        session.run("cat n; git status");
    }
    says(&session.act("undo"), "\"turn 3\": n.\nHEAD is now on opencode");
    each([("undo", "1\n"), ("redo", "2\n"), ("redo", "3\n")], |(action, wanted)| {
        session.act(action);
        holds(&session, &[("n", wanted)]);
    });
    assert_eq!(session.act("redo"), "There is nothing to redo.");
    undo_to(&session, 1);
    assert_eq!(session.file("n"), None);
    assert_eq!(session.act("undo"), "There is nothing to undo.");
    says(&session.fails("worktree", json!({ "action": "undo", "checkpoint": 99 })), "no checkpoint of that number");
    assert_eq!(session.run("git log -1 --format=%s"), "initial");
}

#[test]
fn it_spares_the_users_changes_and_loses_neither_side_where_they_meet() {
    let home = home();
    let session = home.bound();
    session.turn("sed -i s/1/agent/ a.txt dir/b.txt; mkdir new; echo x > new/x; echo y > new/y");
    let (users, both) = (LINES.replace('9', "user"), LINES.replace('1', "both"));
    let saved =
        [("a.txt", &*users.replace('1', "agent")), ("dir/b.txt", &both), ("new/mine", "mine"), ("new/y", "user\n")];
    put(&session.workdir, &saved);

    let reply = session.act("undo");
    says(&reply, "same lines since, so these are left as they are: dir/b.txt, new/y");
    holds(&session, &[("a.txt", &users), ("dir/b.txt", &both)]);
    assert_eq!(session.run(&format!("cat {}/dir/b.txt", fits(&reply, r"versions are in (.*)\.$"))), LINES.trim());
    assert_eq!(names(format!("{}/new", session.workdir)), ["mine", "y"]);
}

#[test]
fn a_file_that_a_turn_stops_ignoring_is_not_the_turns_to_delete_and_a_forced_one_is_covered() {
    let home = home();
    let session = home.bound();
    put(&session.workdir, &[(".env", "KEY=1\n"), ("forced.log", "one\n")]);
    session.next_turn();
    session.run("git add -f forced.log; echo '*.log' > .gitignore");
    session.next_turn();
    session.run("cat forced.log");
    session.run("echo two > forced.log");
    undo_to(&session, 1);
    holds(&session, &[(".env", "KEY=1\n"), ("forced.log", "one\n"), (".gitignore", IGNORED)]);
}

#[test]
fn a_file_too_large_to_keep_is_named_and_never_deleted() {
    let home = home();
    let session = home.bound();
    session.turn("truncate -s 40M big.bin; echo x > small");
    says(&session.act("checkpoints"), "too large to keep (over 32 MB): big.bin");
    says(&session.act("undo"), ": small.\nLeft as they are, being too large to keep (over 32 MB): big.bin");
    assert!(exists(format!("{}/big.bin", session.workdir)));
}

#[test]
fn filtered_files_line_endings_and_submodules_come_back_as_they_were_on_disk() {
    let home = home();
    home.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'");
    home.sh(&format!("git submodule -q add {} lib", home.repo(&format!("{}/library", home.tmp))));
    home.commit(&[(".gitattributes", "*.txt text eol=crlf\n*.rot filter=rot\n"), ("x.rot", "plain\n")]);
    let session = home.bound();
    let before = tree(&session.workdir);
    session.run("echo changed | tee x.rot a.txt lib/src/a.txt");
    session.act("undo");
    assert_eq!(tree(&session.workdir), before);
}

#[test]
fn checkpoints_are_bounded_in_number() {
    let home = home();
    let session = home.bound();
    for turn in 1..=61 {
        session.next_turn();
        session.must("write", json!({ "filePath": "n", "content": turn.to_string() }));
    }
    session.next_turn();
    fits(&session.act("checkpoints"), "back to #12$");
    assert_eq!(names(copies(&session)).iter().filter(|name| name.len() == 40).count(), 51);
    undo_to(&session, 12);
    holds(&session, &[("n", "11")]);
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn change_at_random(random: &mut Rng, top: &Path) -> std::io::Result<()> {
    let names: [&[u8]; 5] = [b"a", b"b", b"src", "中 文".as_bytes(), b"\xff"];
    let [path, other] = [(); 2].map(|()| {
        top.join((0..random.u8(1..=3)).map(|_| OsStr::from_bytes(pick(random, &names))).collect::<PathBuf>())
    });
    let set_mode = |mode| fs::set_permissions(&path, fs::Permissions::from_mode(mode));
    match random.u8(..6) {
        0 => fs::write(&path, pick::<&[u8]>(random, &[b"", b"a\n", b"a\r\nb", b"\0\xff", b"a\nb\nc\n"])),
        1 => fs::create_dir(&path),
        2 => symlink(pick(random, &["nowhere", "missing/too"]), &path),
        3 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        4 => fs::rename(&path, other),
        _ if path.is_dir() => set_mode(pick(random, &[0o700, 0o755])),
        _ => set_mode(pick(random, &[0o600, 0o644, 0o755, 0o444])),
    }
}

#[test]
fn undo_then_redo_restores_any_tree_exactly() {
    let home = Home::new();
    let (session, mut random, mut changed) = (home.bound(), Rng::with_seed(5), 0);
    for round in 0..40 {
        session.next_turn();
        let before = tree(&session.workdir);
        // Whatever changes while a command runs is the turn's.
        session.call_with("bash", json!({ "command": "./generate" }), |_| {
            // Many random changes make no sense in the tree as it is.
            (0..40).for_each(|_| _ = change_at_random(&mut random, session.workdir.as_ref()));
            Reply::Ran { output: String::new(), exit_code: Some(0) }
        });
        let after = tree(&session.workdir);
        if after == before {
            continue;
        }
        changed += 1;
        session.next_turn();
        for (action, wanted) in [("undo", before), ("redo", after)] {
            session.act(action);
            assert_eq!(tree(&session.workdir), wanted, "{action} in round {round}");
        }
    }
    assert!(changed >= 30, "only {changed} rounds changed anything");
}

#[test]
fn what_the_user_saves_between_two_calls_is_not_the_turns() {
    let home = home();
    let session = home.bound();
    session.next_turn();
    session.edit("a.txt", "1", "agent");
    session.edit("dir/b.txt", "1", "agent");
    let saved = [("mine.txt", "mine\n"), ("dir/b.txt", "agent, then the user\n")];
    put(&session.workdir, &saved);
    says(&session.next_turn(), "changed: dir/b.txt, mine.txt");
    fits(&session.act("undo"), r": a.txt\.\nConflict.*dir/b.txt");
    holds(&session, &[("a.txt", LINES), saved[0], saved[1]]);
}

#[test]
fn it_takes_back_the_renaming_of_an_ignored_file_and_covers_a_script_named_like_a_reading_program() {
    let script = ("scripts/test", "#!/bin/sh\nmv .env env.old; echo x > a.txt\n");
    let home = Home::with("", &[PROJECT, &[script]].concat());
    let session = home.bound();
    put(&session.workdir, &[(".env", "KEY=1\n")]);
    session.next_turn();
    session.run("scripts/test");
    session.act("undo");
    holds(&session, &[(".env", "KEY=1\n"), ("a.txt", LINES)]);
    assert_eq!(session.file("env.old"), None);
}

#[test]
fn copies_are_private_and_what_is_not_covered_is_named_with_its_reason() {
    let home = Home::with("", &[PROJECT, &[(".gitignore", ".env\nnode_modules\ndata\n")]].concat());
    let session = home.bound();
    session.run(
        "echo KEY=1 > .env; mkdir -p node_modules/a data; echo 1 > node_modules/a/index.js
        cd data; seq 5001 | xargs touch",
    );
    session.next_turn();
    session.edit("node_modules/a/index.js", "1", "2");
    session.run("rm .env data/1");
    let lines = [
        r": \.env\.",
        r".*being dependencies or build output: node_modules/a/index.js\.",
        r".*being ignored folders of over 5000 files: data\.$",
    ];
    fits(&session.act("undo"), &lines.join("\n"));
    assert_eq!(home.sh_in(&copies(&session), "find . -type f ! -perm 600"), "");
}

#[test]
fn a_copy_that_is_damaged_is_named_and_its_file_is_left() {
    let home = home();
    let session = home.bound();
    session.turn("echo one > new");
    session.turn("echo two | tee new a.txt");
    home.sh_in(&copies(&session), "grep -lx one * | xargs truncate -s 1");
    fits(&session.act("undo"), r": a.txt\.\n.*being without a sound copy: new\.$");
    holds(&session, &[("new", "two\n")]);
}

#[test]
fn a_deleted_repository_comes_back_whole_and_one_that_the_user_has_committed_in_stays_whole() {
    let home = home();
    let session = home.bound();
    let inner = format!("{}/inner", session.workdir);
    session.turn("git init -q inner; cd inner; git commit -q --allow-empty -m one");
    session.run("rm -rf inner");
    fits(&session.act("undo"), r": inner/.git\.$");
    session.end_turn();
    home.sh_in(&inner, "git commit -q --allow-empty -m two");
    says(&session.act("undo"), "left as they are: inner/.git");
    assert_eq!(home.sh_in(&inner, "git fsck; git log --format=%s"), "two\none");
}

#[test]
fn what_the_user_saves_in_a_turn_survives_even_if_the_agent_goes_on_in_that_file() {
    let home = home();
    let session = home.bound();
    session.run("sed -i s/1/first/ a.txt");
    home.sh_in(&session.workdir, "echo user >> a.txt");
    session.must("read", json!({ "filePath": "a.txt" }));
    session.edit("a.txt", "4", "second");
    session.act("undo");
    holds(&session, &[("a.txt", &format!("{LINES}user\n"))]);
}
