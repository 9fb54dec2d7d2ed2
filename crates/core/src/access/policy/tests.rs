use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::Verdict;
use crate::testing::*;

fn patch(lines: &str) -> Value {
    json!({ "patchText": format!("*** Begin Patch\n{lines}\n*** End Patch") })
}

fn writing(file: &str) -> Value {
    json!({ "filePath": file, "content": "x" })
}

fn reading(file: &str) -> Value {
    json!({ "filePath": file })
}

/// None of the commands is run.
fn judges(session: &Agent, refused: &[&str], allowed: &[&str]) {
    let verdict = |command: &str| session.verdict("bash", json!({ "command": command }));
    each(refused, |command| assert!(matches!(verdict(command), Verdict::Deny(_)), "it was allowed"));
    each(allowed, |command| assert!(matches!(verdict(command), Verdict::Allow(_)), "{:?}", verdict(command)));
}

#[test]
fn relative_and_tilde_paths_and_a_missing_folder_are_mended() {
    let home = Home::named("my hôme", "", FILES);
    let session = home.bound();
    let top = &session.workdir;
    let lines = |top: &str| {
        patch(&format!(
            "*** Add File: {top}新 file\n+*** Add File: text\n*** Update File: {top}src/a.txt\n*** Move to: {top}c.txt"
        ))
    };
    session.must("read", reading("src/a.txt"));
    let rows = [
        ("read", reading("src/../README.md"), reading(&format!("{top}/README.md"))),
        ("lsp", reading(&top.replace(&home.dir, "~")), reading(top)),
        ("glob", json!({ "pattern": "*" }), json!({ "path": top })),
        ("grep", json!({ "pattern": "a", "path": "src" }), json!({ "path": format!("{top}/src") })),
        ("bash", json!({ "command": "true" }), json!({ "workdir": top })),
        ("bash", json!({ "command": "true", "workdir": "src" }), json!({ "workdir": format!("{top}/src") })),
        ("apply_patch", lines(""), lines(&format!("{top}/"))),
    ];
    each(rows, |(tool, args, mended)| {
        assert_eq!(session.verdict(tool, args), Verdict::Allow(serde_json::from_value(mended).unwrap()));
    });
}

#[test]
fn every_tool_is_refused_a_main_copy_and_told_the_matching_path() {
    let home = Home::new();
    let session = home.bound();
    symlink(&home.main, format!("{}/link", session.workdir)).unwrap();
    let mut calls = Vec::new();
    for top in [&home.main, "~/workspace/app", "../../../../workspace/app", "link"] {
        let path = format!("{top}/src");
        calls.extend(["read", "write", "edit", "lsp"].map(|tool| (tool, reading(&path))));
        calls.extend(["glob", "grep"].map(|tool| (tool, json!({ "pattern": "a", "path": path }))));
        let headers = ["Add File", "Update File", "Delete File", "Move to"];
        calls.extend(headers.map(|header| ("apply_patch", patch(&format!("*** {header}: {path}")))));
        calls.push(("bash", json!({ "command": "true", "workdir": path })));
        // opencode ends a mention at a second `..`.
        calls.extend((!top.starts_with("..")).then(|| ("task", json!({ "prompt": format!("Look at @{path}") }))));
    }
    each(calls, |(tool, args)| says(&session.refused(tool, args), &format!("Use {}/src instead", session.workdir)));
}

#[test]
fn a_bound_session_writes_only_to_its_own_and_the_open_places() {
    let home = Home::with("guard.allow_dirs = ['~/notes', '~/workspace']", FILES);
    let (session, other) = (home.bound(), home.bound());
    symlink(format!("{}/none", home.dir), format!("{}/dangling", session.workdir)).unwrap();
    let refused = [
        ("~/loose", "guard.allow_dirs"),
        ("dangling", "leads to"),
        (&format!("{}-twin/x", session.workdir), "not in this session's worktree"),
        (&format!("{}/x", other.workdir), "not in this session's worktree"),
        ("~/workspace/new/x", "in the workspace"),
        ("~/.ssh/config", "protected"),
        ("~/.cache/opencode/x", "protected folder"),
        (&home.config_file, "the plugin's configuration"),
        (&format!("{}/x", home.state), "hidden"),
        (".git", "ties the worktree"),
    ];
    each(refused, |(file, wanted)| says(&session.refused("write", writing(file)), wanted));
    let open = ["a/b/c", "~/notes/x", &format!("{}/x", home.tmp), "~/.cache/tool/x"];
    each(open, |file| _ = session.must("write", writing(file)));
    put(&home.dir, &[(".cc-connect/attachments/a.txt", "handed over"), ("diary.txt", "")]);
    says(&session.must("read", reading("~/.cc-connect/attachments/a.txt")), "handed over");
    says(&session.refused("read", reading("~/diary.txt")), "outside this session's worktree");
}

#[test]
fn an_unbound_session_works_in_home_but_not_in_what_is_protected() {
    let home = Home::new();
    let (bound, session) = (home.bound(), home.separate_session());
    each(["notes/x", "~/.bashrc"], |file| _ = session.must("write", writing(file)));
    says(&session.refused("read", reading("workspace/app/README.md")), "Call switch_project with `app`");
    let theirs = format!("{}/x", bound.workdir);
    let refused = [&theirs, "workspace/x", ".config/opencode/opencode.json", "opencode.json", &home.config_file];
    each(refused, |file| _ = session.refused("write", writing(file)));
}

#[test]
fn a_command_is_refused_for_where_it_plainly_goes_and_never_for_what_it_mentions() {
    let home = Home::new();
    let main = &home.main;
    let plain = [
        "cd",
        "cd ..",
        "cd /etc",
        "cd src && cd ../..",
        "pushd ~",
        r#"echo "$(cd /etc; ls)""#,
        &format!("echo x > {main}/a"),
        &format!("git -C {main} status"),
        &format!("cp README.md {main}"),
        &format!("sed -i s/a/b/ {main}/README.md"),
        &format!(r#"M={main}; rm -r "$M/src""#),
        "bash -c 'cat ~/workspace/app/README.md'",
        "rm -rf ~",
    ];
    let ordinary = [
        "cd src && cd ..",
        "(cd src); cd src",
        "cd src; cd -",
        "cd /tmp",
        "echo ci/cd",
        &format!("echo 'cd {main}'"),
        &format!("git commit -m \"not in {main}\""),
        &format!("grep -rn {main} ."),
        "cat <<'E'\ncd /etc\nE",
        &format!("true # > {main}/a"),
        "cat /etc/os-release",
        r#"cd "$(git rev-parse --show-toplevel)""#,
    ];
    judges(&home.bound(), &plain, &ordinary);
}

#[test]
fn in_a_shared_git_directory_plain_changes_to_the_users_refs_stash_and_config_are_refused() {
    let home = Home::in_mode("shared", FILES);
    home.sh("GIT_COMMITTER_DATE='2020-01-01 00:00' git branch mine; git tag v1; echo x >> README.md; git stash -q");
    let harmful = [
        "git branch -D mine",
        "git checkout mine",
        "git stash clear",
        "git stash pop",
        "git tag -d v1",
        "git config user.name x",
        "git remote remove origin",
    ];
    let ordinary = [
        "git checkout -b new",
        "git checkout mine -- README.md",
        "git stash && git stash pop",
        "git config user.name",
        "git rebase mine",
        "git branch -m better",
    ];
    judges(&home.bound(), &harmful, &ordinary);
}

#[test]
fn another_plugins_tool_is_refused_only_a_path_in_a_main_copy_or_a_hidden_place() {
    let home = Home::with("guard.deny_paths = ['~/secret']", FILES);
    let (session, main) = (home.bound(), &home.main);
    let harmless = [
        json!({}),
        json!({ "path": "/etc/hosts" }),
        json!({ "content": main }),
        json!({ "query": format!("what is {main}") }),
        json!({ "owner": "o", "path": "workspace/app" }),
    ];
    each(harmless, |args| assert_eq!(session.verdict("mcp_tool", args), Verdict::Allow([].into())));
    let refused = [
        json!({ "path": main }),
        json!({ "edits": [{ "target": format!("{main}/a") }] }),
        json!({ "uri": format!("file://{main}") }),
        json!({ "files": ["~/secret/k"] }),
    ];
    each(refused, |args| _ = session.refused("mcp_tool", args));
}
