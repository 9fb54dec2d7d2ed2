use serde_json::{Value, json};

use crate::testing::*;

fn ids(session: &Agent) -> Vec<String> {
    let projects: Vec<Value> = serde_json::from_str(&session.must("list_project", json!({}))).unwrap();
    projects.iter().map(|project| project["id"].as_str().unwrap().into()).collect()
}

fn register(session: &Agent, args: Value) -> Value {
    serde_json::from_str(&session.must("register_project", args)).unwrap()
}

#[test]
fn it_moves_the_repository_switches_to_it_and_hides_no_other_project() {
    let home = Home::new();
    let source = home.repo("新 code/my lib");
    put(&home.dir, &[("work.gitconfig", "[user]\nemail = work@example.invalid\n")]);
    home.sh_in(
        &source,
        "git config --global 'includeIf.gitdir:~/新 code/.path' ~/work.gitconfig; echo unsaved > draft",
    );
    let (before, session) = (tree(&source), home.session());
    let result = register(&session, json!({ "dir": "~/新 code/my lib/", "name": "My library" }));
    assert_eq!([&result["id"], &result["name"], &result["project_id"]], ["my-lib", "My library", "my-lib"]);
    says(&result["notes"].to_string(), "from Test <work@example.invalid> to Test <test@example.invalid>");
    assert_eq!(tree(format!("{}/my-lib", home.workspace)), before);
    assert!(!exists(&source));
    assert_eq!(result["workdir"], session.run("pwd"));
    assert_eq!(ids(&session), ["app", "my-lib"]);
}

#[test]
fn it_refuses_what_is_no_repository_of_its_own_and_changes_nothing() {
    let home = Home::with("guard.deny_paths = ['~/secret', '~/partly/src']", FILES);
    let [lib, _, _, held] = ["lib", "secret/repo", "partly", "held"].map(|name| home.repo(name));
    home.sh("git remote set-url origin git@forge.invalid:team/app.git; git worktree add -q ~/linked -b side");
    home.sh_in(&lib, "git remote add origin https://Forge.invalid/team/app/");
    home.sh_in(&home.dir, "mkdir plain");
    let mut session = home.session();
    session.caller.directory = Some(format!("{held}/src").into());
    let rows = [
        (lib.as_str(), Some("../x"), "not a valid project id"),
        (&lib, None, "already registered, as `app`"),
        (&format!("{lib}/src"), None, &format!("Register its root, {lib}")),
        ("~/plain", None, "not a git repository"),
        ("~/missing", None, "not a folder"),
        ("~/secret/repo", None, "hidden"),
        ("~/partly", None, "hides a part"),
        ("~", None, "cannot be registered"),
        (&held, None, "this session's directory"),
        (&home.main, None, "belongs to the project `app`"),
        ("~/linked", None, "already registered"),
        ("ssh://git@forge.invalid/team/app", Some("again"), "already registered, as `app`"),
    ];
    each(rows, |(dir, id, wanted)| says(&session.fails("register_project", json!({ "dir": dir, "id": id })), wanted));
    assert_eq!(names(&home.workspace), ["app"]);
    assert_eq!(ids(&session), ["app"]);
}

#[test]
fn a_bare_repository_is_not_moved_since_its_clones_push_to_that_path() {
    let home = Home::new();
    let (lib, bare) = (home.repo("lib"), format!("{}/lib.git", home.dir));
    home.add_origin(&lib, &bare);
    says(&home.session().fails("register_project", json!({ "dir": "~/lib.git" })), &format!("file://{bare}"));
    home.sh_in(&lib, "git fetch");
}

#[test]
fn a_url_is_cloned_and_a_failed_clone_leaves_nothing() {
    let home = Home::new();
    home.add_origin(&home.repo("lib"), &format!("{}/lib.git", home.tmp));
    let (session, url) = (home.session(), |name| json!({ "dir": format!("file://{}/{name}.git", home.tmp) }));
    says(&session.fails("register_project", url("none")), "the clone failed");
    assert_eq!(names(&home.workspace), ["app"]);
    assert_eq!(register(&session, url("lib"))["id"], "lib");
    assert_eq!(session.run("cat src/a.txt"), "alpha");
    says(&session.fails("register_project", json!({ "dir": "~/lib", "id": "twin" })), "already registered, as `lib`");
}

#[test]
fn a_move_that_was_cut_off_before_the_repair_is_finished_by_the_next_switch() {
    let home = Home::new();
    let (source, target) = (home.repo("lib"), format!("{}/lib", home.workspace));
    home.sh_in(&source, "git worktree add -q ../outer");
    std::fs::rename(&source, &target).unwrap();
    let list = json!([{ "id": "lib", "name": "lib", "repo_path": target, "moving_from": source }]);
    put(&home.state, &[("projects.json", &list.to_string())]);
    home.session().switch_with(json!({ "project_id": "lib" }));
    assert_eq!(home.sh("git -C ~/outer rev-parse --git-common-dir"), format!("{target}/.git"));
    lacks(&read(format!("{}/projects.json", home.state)).unwrap(), "moving_from");
}

#[test]
fn a_damaged_list_of_projects_does_not_unprotect_one() {
    let home = Home::new();
    let source = home.repo("lib");
    register(&home.session(), json!({ "dir": source, "move": false }));
    put(&home.state, &[("projects.json", "[{\"id")]);
    let args = json!({ "filePath": format!("{source}/x"), "content": "" });
    says(&home.separate_session().refused("write", args), "main copy of `lib`");
}
