use crate::testing::*;

const HEAD: &str = "git rev-parse HEAD";

fn published(home: &Home, session: &Agent) -> String {
    home.sh(&format!("git rev-parse {}", session.branch))
}

#[test]
fn the_published_branch_follows_the_agents_commits_wherever_it_makes_them() {
    let home = Home::new();
    home.sh("git switch -qc old; commit old; git switch -q main");
    let (before, session) = (home.main_copy(), home.bound());
    assert_eq!(published(&home, &session), home.sh(HEAD));
    let moves = [
        commit("a", "a"),
        "git commit -q --amend -m again".into(),
        format!("git branch -m feature; {}", commit("b", "b")),
        format!("git switch -q --detach; {}", commit("c", "c")),
        format!("git switch -q main; {}", commit("d", "d")),
    ];
    each(moves, |command| assert_eq!(session.turn(&format!("{command}; {HEAD}")), published(&home, &session)));

    // Looking at the user's branch is no work, even after the user has thrown that branch away.
    let last = published(&home, &session);
    session.turn("echo private > README.md; git stash -q; git switch -q old");
    assert_eq!(home.main_copy(), before);
    home.sh(&format!("git branch -qD old; {PRUNE}"));
    session.turn("true");
    assert_eq!(published(&home, &session), last);
    assert_eq!(home.sh(&format!("git cat-file -e {} || echo absent", session.run("git rev-parse stash"))), "absent");
}

#[test]
fn commits_on_a_branch_that_the_agent_has_left_within_the_turn_are_published() {
    let home = Home::new();
    let session = home.bound();
    let first = session.turn(&format!("{}; {HEAD}; git switch -q main", commit("a", "a")));
    assert_eq!(published(&home, &session), first);
    let second =
        session.turn(&format!("git switch -qc topic {first}; {}; {HEAD}; git switch -q main", commit("b", "b")));
    assert_eq!(published(&home, &session), second);
}

#[test]
fn a_publication_that_was_cut_off_after_its_objects_is_finished() {
    let home = Home::new();
    let session = home.bound();
    let lock = format!(".git/refs/heads/{}.lock", session.branch);
    home.sh(&format!("mkdir {lock}; touch -d tomorrow {lock}"));
    let head = session.turn(&format!("git switch -q --detach; {}; {HEAD}", commit("a", "a")));
    home.sh(&format!("git cat-file -e {head}; rmdir {lock}"));
    says(&session.next_turn(), "Could not update the branch");
    assert_eq!(published(&home, &session), head);
}

#[test]
fn a_published_branch_that_the_user_has_checked_out_or_committed_on_stays_where_it_is() {
    let home = Home::new();
    let session = home.bound();
    let start = home.sh(&format!("git switch -q {}; {HEAD}", session.branch));
    session.turn(&commit("a", "a"));
    assert_eq!(home.sh(&format!("{HEAD}; git status --porcelain")), start);
    says(&session.next_turn(), "is checked out in the main copy");

    let users = home.sh(&format!("commit users; {HEAD}; git switch -q main"));
    session.turn(&commit("b", "b"));
    assert_eq!(published(&home, &session), users);
    let advice = fits(&session.next_turn(), "The user has committed.*`(git merge [0-9a-f]+)`");
    assert_eq!(session.next_turn(), "");
    assert_eq!(session.turn(&format!("{advice} -q; {HEAD}")), published(&home, &session));
}

#[test]
fn many_packed_commits_go_out_whole() {
    let home = Home::new();
    let session = home.bound();
    session.turn("for n in $(seq 150); do echo $n > f$n; done; git add -A; git commit -qm many; git repack -qadl");
    std::fs::remove_dir_all(&home.worktrees).unwrap();
    assert_eq!(home.sh(&format!("git fsck --no-dangling; git show {}:f150", session.branch)), "150");
}

fn two_commits_upstream(home: &Home) {
    for text in ["one", "two"] {
        home.upstream(&[("up.txt", text)]);
    }
}

#[test]
fn work_on_what_the_agent_fetched_into_a_shallow_or_partial_clone_goes_out() {
    each([("--depth 1", "--depth 1"), ("--filter=blob:none", "")], |(clone, fetch)| {
        let home = Home::new();
        home.clone_again(clone);
        let session = home.bound();
        two_commits_upstream(&home);
        session.turn(&format!("git fetch -q {fetch}; git reset -q --hard origin/main; {}", commit("a", "a")));
        std::fs::remove_dir_all(&home.worktrees).unwrap();
        home.sh(&format!("git fsck --no-dangling; git gc -q; git switch -q {}", session.branch));
        assert_eq!(home.sh("cat a up.txt"), "a\ntwo");
    });
}

#[test]
fn the_agents_shallow_fetch_never_makes_the_main_copy_shallow() {
    let home = Home::new();
    let session = home.bound();
    two_commits_upstream(&home);
    session.turn(&format!("git fetch -q --depth 1; git reset -q --hard origin/main; {}", commit("a", "a")));
    says(&session.next_turn(), "git fetch --unshallow");
    session.turn("git fetch -q --unshallow");
    let look = format!("git rev-parse --is-shallow-repository; git rev-list --count {}", session.branch);
    assert_eq!(home.sh(&look), "false\n4");
}

#[test]
fn a_worktree_keeps_its_history_when_the_main_copys_is_cut() {
    let home = Home::in_mode("private", FILES);
    home.commit(&[("second", "2")]);
    let session = home.bound();
    session.turn(&commit("a", "a"));
    two_commits_upstream(&home);
    home.sh("git fetch -q --depth 1; git branch cut origin/main");
    home.sh(&format!("git fetch -q --depth 1 origin $({HEAD}); {PRUNE}"));
    session.turn("true");
    home.session().must("cleanup_worktrees", serde_json::json!({}));
    let counts = session.run("git fsck --no-dangling 2>/dev/null; git rev-list --count HEAD; git rev-list --count cut");
    assert_eq!(counts, "3\n1");
}

#[test]
fn a_project_with_very_many_refs_gets_them_all_and_its_branch_is_published() {
    let home = Home::new();
    home.sh(r#"seq 10000 | sed "s|.*|$(git rev-parse HEAD) refs/tags/v&|" >> .git/packed-refs; git branch loose"#);
    let session = home.bound();
    session.turn(&commit("new.txt", "new"));
    let refs = |folder| home.sh_in(folder, "git for-each-ref | git hash-object --stdin");
    assert_eq!(refs(&session.workdir), refs(&home.main));
    assert_eq!(home.sh(&format!("git show {}:new.txt; git tag | wc -l", session.branch)), "new\n10000");
}
