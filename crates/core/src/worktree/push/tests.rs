use crate::testing::*;

fn pushing(mode: &str) -> Home {
    Home::with(&format!("worktree.git_dir = '{mode}'\nworktree.end_of_session = 'push'"), FILES)
}

#[test]
fn it_never_goes_onto_the_base_or_another_of_the_projects_branches() {
    each(MODES, |mode| {
        let home = pushing(mode);
        home.sh("git push -q origin main:develop main:release");
        // In a shared git directory the main copy has `main` checked out.
        let moves = ["develop", "-c release", "--detach"].into_iter().chain((mode == "private").then_some("main"));
        let mut wanted = ["develop initial", "main initial", "release initial"].map(String::from).to_vec();
        let mut sessions = Vec::new();
        each(moves, |to| {
            let session = home.bound();
            session.turn(&format!("git switch -q {to} 2>/dev/null; {}", commit("work", &session.name)));
            wanted.push(format!("{} work", session.branch));
            sessions.push(session);
        });
        sessions.iter_mut().for_each(Agent::resume);
        wanted.sort();
        assert_eq!(
            home.sh_in(&home.origin, "git for-each-ref --format='%(refname:short) %(subject)'"),
            wanted.join("\n")
        );
    });
}

#[test]
fn a_failure_is_reported_in_the_next_turn_once() {
    let home = pushing("private");
    put(&home.origin, &[("hooks/pre-receive", "#!/bin/sh\necho not today; exit 1\n")]);
    let mut session = home.bound();
    session.turn(&commit("a", "a"));
    session.resume();
    fits(&session.next_turn(), "(?s)Could not push opencode/.*not today");
    assert_eq!(session.next_turn(), "");
}
