use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;
use sys::files::DAY;

use crate::testing::*;

/// A session whose one turn has run `command`.
fn worked<'a>(home: &'a Home, command: &str) -> Agent<'a> {
    let session = home.bound();
    session.turn(command);
    session
}

fn clean_up(home: &Home) -> String {
    home.session().must("cleanup_worktrees", json!({}))
}

fn clean_up_after(home: &Home, days: u32) -> String {
    home.session_in(&home.process(&[], DAY * days)).must("cleanup_worktrees", json!({}))
}

#[track_caller]
fn line_of<'a>(reply: &'a str, name: &str) -> &'a str {
    let line = reply.lines().find(|line| line.contains(&format!("/{name}:")));
    line.unwrap_or_else(|| panic!("no line about {name} in: {reply}"))
}

#[test]
fn merged_and_unused_worktrees_go_with_their_branches_also_after_the_base_has_moved_on() {
    each(MODES, |mode| {
        let home = Home::in_mode(mode, &[(".gitignore", "node_modules\n")]);
        let two = |name| worked(&home, &format!("{}; {}", commit(name, "one"), commit(name, "two")));
        let [plain, squashed, rebased, partly] = ["a", "b", "c", "d"].map(two);
        let unused = worked(&home, "mkdir node_modules; touch node_modules/x");
        let [a, b, c, d] = [&plain, &squashed, &rebased, &partly].map(|session| &session.branch);
        home.sh(&format!(
            "commit ahead; git merge -q {a}; git merge -q --squash {b}; git commit -qm squash
            git cherry-pick {c}~ {c} {d}~; commit b later; commit c later"
        ));
        let (before, reply) = (home.main_copy(), clean_up(&home));

        let merged = "removed with its branch, merged; .* freed";
        let rows = [
            ("merged", &plain, merged),
            ("squashed", &squashed, merged),
            ("rebased", &rebased, merged),
            ("unused", &unused, "removed with its branch, unused"),
            ("partly picked", &partly, "put away"),
        ];
        each(rows, |(_, session, wanted)| _ = fits(line_of(&reply, &session.name), wanted));
        says(&reply, "Pruned 4 session records");
        assert_eq!(home.sh("git branch --list 'opencode/*' --format='%(refname:short)'"), partly.branch);
        assert_eq!(home.sh_in(&home.state, "ls -d ses*.json"), format!("{}.json", partly.name));
        assert_eq!(home.main_copy(), before);

        // A pruned session that does come back is not at large in HOME.
        says(&plain.next_turn(), "had been removed, so it has a new one");
        assert_eq!(plain.run("pwd; cat a"), format!("{}\ntwo", plain.workdir));
    });
}

#[test]
fn a_squash_merge_on_the_remote_counts_once_it_is_fetched() {
    let home = Home::in_mode("private", FILES);
    worked(&home, &format!("git switch -qc topic; {}; git push -qu origin topic", commit("a", "a")));
    home.upstream(&[("a", "a\n")]);
    home.sh("git fetch -q");
    says(&clean_up(&home), "removed with its branch, merged");
}

#[test]
fn a_branch_that_the_user_has_rewritten_is_not_taken_for_the_agents_work() {
    let home = Home::in_mode("private", FILES);
    home.sh("git switch -qc theirs; commit a; git switch -q main");
    let session = worked(&home, "true");
    home.sh("git switch -q theirs; git commit -q --amend -m better; git switch -q main");
    session.turn("true");
    says(&clean_up(&home), "removed with its branch, unused");
}

fn is_put_away_and_comes_back(mode: &str) {
    let [a, b, one, two] = [("a", "a"), ("b", "b"), ("a", "1"), ("a", "2")].map(|(name, text)| commit(name, text));
    let mut kinds = vec![
        ("a commit left on a detached HEAD", format!("git switch -q --detach; {a}; git switch -q -")),
        ("a staged file that is not on disk", "echo x > a; git add a; rm a".into()),
        ("a deleted file", "rm README.md".into()),
        ("a changed mode", "chmod +x README.md".into()),
        ("an edit that git status hides", "git update-index --assume-unchanged README.md; echo x >> README.md".into()),
        ("an ignored file", "echo x > notes.log".into()),
        ("a file that a rule spares in build output", "mkdir dist; echo x > dist/keep".into()),
        ("a repository among dependencies", format!("mkdir -p node_modules/a; cd node_modules/a; git init -q; {a}")),
        (
            "a script beside a virtual environment's files",
            "mkdir lab; cd lab; touch pyvenv.cfg; echo '*' > .gitignore; echo x > mine.py".into(),
        ),
        (
            "a submodule that the agent added",
            format!("git init -q $TMPDIR/lib; (cd $TMPDIR/lib; {a}); git submodule -q add $TMPDIR/lib; cd lib; {b}"),
        ),
        (
            "a conflict",
            format!(
                "git switch -q --detach; {one}; c=$(git rev-parse HEAD); git switch -q -; {two}; ! git merge -q $c"
            ),
        ),
    ];
    // In a shared git directory these are the main copy's, and outlast the worktree.
    if mode == "private" {
        kinds.extend([
            ("a commit on another branch", format!("git switch -qc side; {a}; git switch -q -")),
            ("a stash", "echo x >> README.md; git stash -q".into()),
            ("a tag", format!("{a}; git tag mine; git reset -q --hard HEAD~")),
        ]);
    }
    let ignored = "*.log\nnode_modules\ndist/*\n!dist/keep\n";
    let home = Home::in_mode(mode, &[("README.md", "hi\n"), ("package.json", "{}"), (".gitignore", ignored)]);
    let look = "git status --porcelain; git ls-files --stage -v; git log -g --format=%H
        git for-each-ref refs/heads/side refs/tags refs/stash";
    let (mut rows, mut before) = (Vec::new(), BTreeMap::new());
    each(kinds, |(kind, command)| {
        let session = worked(&home, &command);
        before.insert(kind, (session.turn(look), tree(&session.workdir)));
        rows.push((kind, session));
    });
    let reply = clean_up(&home);
    home.sh(&format!("git worktree prune; {}", if mode == "private" { PRUNE } else { "git gc -q --prune=now" }));
    each(rows, |(kind, session)| {
        fits(line_of(&reply, &session.name), "put away, .* freed; saved [a-z0-9]");
        assert!(!exists(&session.workdir));
        assert_eq!((session.turn(look), tree(&session.workdir)), before[kind]);
    });
}

#[test]
fn each_kind_of_work_is_put_away_and_comes_back_with_a_private_git_directory() {
    is_put_away_and_comes_back("private");
}

#[test]
fn each_kind_of_work_is_put_away_and_comes_back_with_a_shared_git_directory() {
    is_put_away_and_comes_back("shared");
}

#[test]
fn a_dry_run_says_the_same_and_changes_nothing_and_only_build_output_is_gone_after_the_return() {
    let files = [
        ("a.txt", "a\n"),
        ("b.txt", "b\n"),
        ("dir/c", "c\n"),
        ("package.json", "{}"),
        (".gitattributes", "*.txt text\n"),
        (".gitignore", ".env\nnode_modules\n"),
    ];
    let work = r"printf 'a\r\n' > a.txt; chmod 640 b.txt; chmod 750 dir; mkdir empty; ln -s /no/where link
        echo x > $'caf\xe9'; echo TOKEN=1 > .env; echo staged > s; git add s; echo unstaged >> s";
    each(MODES, |mode| {
        let home = Home::in_mode(mode, &files);
        let mut session = worked(&home, work);
        let before = tree(&session.workdir);
        session.turn("mkdir node_modules; head -c 2000000 /dev/zero > node_modules/big");
        worked(&home, "true");

        let Home { worktrees, main, state, .. } = &home;
        let everything = format!(r"find '{worktrees}' '{main}' '{state}'/*.json -printf '%p %s %T@ %C@\n' | sort");
        let untouched = home.sh(&everything);
        let dry = home.session().must("cleanup_worktrees", json!({ "dry_run": true }));
        assert_eq!(home.sh(&everything), untouched);
        let real = clean_up(&home);
        assert_eq!(fits(&dry, "^Dry run.*\n((?s).*)"), real);
        let line = line_of(&real, &session.name);
        fits(line, r"put away, (1\.9|2(\.0)?) Mi?B freed; saved 2 changed files \(a.txt, s\), 2 untracked");
        says(line, "1 ignored file (.env)");
        says(&clean_up(&home), "kept, put away earlier");

        session.switch();
        assert_eq!(tree(&session.workdir), before);
        assert_eq!(
            session.run("git show :s; git cat-file -e $(git hash-object .env) || echo absent"),
            "staged\nabsent"
        );
    });
}

#[test]
fn a_return_that_was_cut_off_is_finished_even_after_another_cleanup() {
    let home = Home::in_mode("private", FILES);
    let session = worked(&home, "echo x > work");
    let before = tree(&session.workdir);
    clean_up(&home);
    // As a kill leaves it while putting away, with src/a.txt not yet deleted, and another while coming back.
    let left = [
        ("shelf/src/a.txt", "alpha\n"),
        ("shelf/README.md", "# a"),
        ("shelf.returning", "644 stored\tREADME.md\0"),
        (&format!(".git/worktrees/{}/index.lock", session.name), ""),
    ];
    put(&session.own_folder(), &left);
    clean_up(&home);
    assert_eq!(session.run("git add -n work"), "add 'work'");
    assert_eq!(tree(&session.workdir), before);
}

#[test]
fn what_is_in_use_locked_or_foreign_is_skipped_with_the_reason() {
    each(MODES, |mode| {
        let home = Home::in_mode(mode, FILES);
        let (mut running, entered, locked) = (home.separate_session(), worked(&home, "true"), worked(&home, "true"));
        running.switch();
        home.sh_in(&locked.workdir, "git worktree lock .");
        home.sh(&format!("git worktree add -q '{}/app/by-hand'", home.worktrees));
        let mut cat = Command::new("cat");
        cat.current_dir(format!("{}/src", entered.workdir)).stdin(std::process::Stdio::piped());
        let mut inside = cat.spawn().unwrap();
        let reply = clean_up(&home);
        inside.wait().unwrap();
        let rows = [
            (running.name.as_str(), "skipped, a turn is running"),
            (&entered.name, &format!("skipped, process {} is running", inside.id())),
            (&locked.name, "skipped, it is locked"),
            ("by-hand", "skipped, the plugin did not make it"),
        ];
        each(rows, |(name, wanted)| says(line_of(&reply, name), wanted));
    });
}

#[test]
fn staleness_follows_real_activity_the_users_included() {
    let home = Home::with("worktree.stale_days = 7", FILES);
    // What the user does after eight days, or else the agent.
    let rows = [
        (Some("git status"), "removed"),
        (Some("echo more >> src/a.txt"), "kept, last used just now"),
        (Some("git commit -q --allow-empty -m mine"), "kept, last used just now"),
        (None, "kept, last used just now"),
    ];
    let rows = rows.map(|(script, wanted)| (script, wanted, worked(&home, "true")));
    // A clock that is ahead would age the later activity too.
    home.sh(&format!("find '{}' -exec touch -h -d '8 days ago' {{}} +", home.worktrees));
    for (script, _, session) in &rows {
        script.map_or_else(|| session.turn("true"), |script| home.sh_in(&session.workdir, script));
    }
    let reply = clean_up(&home);
    each(rows, |(_, wanted, session)| says(line_of(&reply, &session.name), wanted));
}

#[test]
fn a_worktree_is_stale_after_stale_days() {
    let home = Home::with("worktree.stale_days = 7", FILES);
    worked(&home, "true");
    let rows = [(0, "kept, last used just now"), (6, "kept, last used 6 days ago"), (8, "removed")];
    each(rows, |(days, wanted)| says(&clean_up_after(&home, days), wanted));
}

#[test]
fn the_store_is_trimmed_after_the_main_copys_gc_and_worktrees_keep_what_they_need() {
    let home = Home::in_mode("private", FILES);
    home.sh("head -c 1000000 /dev/urandom | git hash-object -w --stdin");
    home.sh("git switch -qc doomed; commit needed; git switch -q main");
    let session = worked(&home, "git checkout -q doomed -- needed; git branch -qD doomed");
    home.sh(&format!("git branch -qD doomed; {PRUNE}"));
    fits(&clean_up(&home), "Freed (9[0-9][0-9]|1).* of old git objects");
    assert_eq!(session.turn("git fsck --no-dangling 2>/dev/null; git show :needed; git reset -q --hard"), "needed");
    says(&clean_up(&home), "removed");
    assert!(!exists(format!("{}/.relay/app/store/objects", home.worktrees)));
}

#[test]
fn the_tip_of_a_removed_worktree_can_be_had_for_30_days() {
    each(MODES, |mode| {
        let home = Home::in_mode(mode, FILES);
        let session = worked(&home, &commit("a", "a"));
        home.sh(&format!("git merge -q --squash {}; git commit -qm squash", session.branch));
        let command = fits(&clean_up(&home), "removed with its branch, merged; for 30 days, `(.*)` in the main copy");
        assert_eq!(home.sh(&format!("{PRUNE}; {command}; git log -1 --format=%s NAME")), "a");
        let kept = || home.sh("git for-each-ref --format='%(refname)' refs/relay");
        let recent = kept();
        home.sh("git update-ref refs/relay/removed/$(($(date +%s) - 31 * 86400))-old NAME");
        each([(0, recent.as_str()), (29, &recent), (31, "")], |(days, wanted)| {
            clean_up_after(&home, days);
            assert_eq!(kept(), wanted);
        });
    });
}

#[test]
fn a_base_that_was_rewound_no_longer_proves_a_merge_here_or_on_the_remote() {
    let home = Home::in_mode("private", FILES);
    let session = worked(&home, &commit("a", "a"));
    home.sh(&format!("git merge -q {}; git push -q; commit b; git push -q", session.branch));
    session.act("update");
    session.end_turn();
    home.sh("git reset -q --hard HEAD~2; git push -qf");
    fits(line_of(&clean_up(&home), &session.name), "put away.*commits on opencode");
}

#[test]
fn work_among_dependencies_and_build_output_is_kept_and_the_rest_of_them_goes() {
    #[derive(Debug, Clone, Copy)]
    enum By {
        EditTool,
        Sed,
        /// One whose target the guard cannot tell.
        Program,
        User,
    }
    let program = |file: &str| format!(r#"awk 'BEGIN {{ print 2 > "{file}" }}'"#);
    let home = Home::in_mode("private", &[("package.json", "{}"), (".gitignore", "node_modules\ndist\n")]);
    let install =
        "mkdir -p dist node_modules/{a,b}; echo 1 | tee dist/{a,b}.js node_modules/{a,b}/{index.js,package.json}
        touch node_modules/.package-lock.json";
    let package = "node_modules/a/index.js\nnode_modules/a/package.json";
    let rows = [
        ("node_modules/a/index.js", By::EditTool, package),
        ("node_modules/a/index.js", By::Program, package),
        ("node_modules/a/index.js", By::User, package),
        ("dist/a.js", By::Sed, "dist/a.js"),
        ("dist/a.js", By::User, "dist/a.js"),
    ];
    let rows = rows.map(|(file, by, kept)| {
        let session = worked(&home, install);
        match by {
            By::EditTool => session.edit(file, "1", "2"),
            By::Sed => _ = session.run(&format!("sed -i s/1/2/ {file}")),
            By::Program => _ = session.run(&program(file)),
            By::User => put(&session.workdir, &[(file, "2\n")]),
        }
        session.end_turn();
        (file, by, kept, session)
    });
    let rebuilt = worked(&home, install);
    rebuilt.turn(&format!("{}; mkdir node_modules/.cache; touch node_modules/.cache/x", program("dist/a.js")));
    let reply = clean_up(&home);
    says(line_of(&reply, &rebuilt.name), "removed");
    clean_up(&home);
    each(rows, |(file, _, kept, session)| {
        fits(line_of(&reply, &session.name), &format!(r"1 ignored file \({file}\)$"));
        assert_eq!(session.turn(&format!("git ls-files -o; cat {file}")), format!("{kept}\n2"));
    });
}

#[test]
fn a_shelf_whose_list_was_emptied_gets_all_tracked_files_back_and_says_so() {
    let home = Home::in_mode("private", FILES);
    let session = worked(&home, "echo x > work");
    let before = tree(&session.workdir);
    clean_up(&home);
    put(&session.own_folder(), &[("shelf.list", "")]);
    says(&session.next_turn(), "list of its unchanged files was lost");
    assert_eq!(tree(&session.workdir), before);
}
