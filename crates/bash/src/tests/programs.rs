use super::{Fixture, check};
use crate::{Start, read};

#[test]
fn patterns_scripts_and_option_values_are_not_paths() {
    check(&[
        ("grep -c -e /m -e 'rm /m' a; grep -A 2 --exclude /m /m b", "Read a, Read b"),
        ("grep -rn /m; grep $FLAGS /m a; grep \"$pattern\" b", "Read* ., Read a, Read b"),
        ("rg -g /m /m src; x | rg /m; rg --files docs", "Read* src, List docs"),
        ("sed -n /m/p a; sed -i.bak /m/d b; sed -Ei '' -e /m/d c", "Read a, Write b, Write c"),
        ("awk -F / -v d=/m /m/ a; jq --arg d /m /m b", "Read a, Read b"),
        ("perl -pi -e s/a/b/ a; perl -Mstrict -e 1 /m; perl -ne 1 b", "Write a, Read b"),
        ("cut -d / -f 1 a; sort -t / -o b c; head -n 3 - d", "Read a, Write b, Read c, Read d"),
        ("go test -run=TestCat ./...; make -j2 PREFIX=/m; rm --help /m", ""),
    ]);
}

#[test]
fn file_commands_say_how_they_touch() {
    check(&[
        ("echo > a >> b &> c >| d 2> e < f >& g", "Write a, Write b, Write c, Write d, Write e, Read f, Write g"),
        ("rm -rf -- a -b link/; rmdir c", "Unlink* a, Unlink* -b, Unlink* link/, Unlink c"),
        ("ls; du -d 1 a; stat -c %s b", "List ., List a, List b"),
        ("tee -a a; touch -r /m b; mkdir -m 700 -p c src", "Write a, Write b, Write c, List src"),
        ("chmod +x a; chmod -x b; chown -R me c; setfacl -m u:me:r d", "Modes a, Modes b, Modes* c, Modes d"),
        ("dd if=a of=~/b bs=1; curl -sSLo c https://h/m", "Read a, Write ~/b, Write c"),
        ("tar czf a.tgz --exclude /m src; tar -xf b -C /m", "Write a.tgz, Read* src, Read b, Write /m"),
        ("make -C a -C b; npm i --prefix=/m", "Run a, Run a/b, Run /m"),
        ("find /m -name -delete; find a -delete", "List /m, List a, Unlink* a"),
        ("find src -exec sed -i s/a/b/ {} + -exec cp {} {}.bak \\;", "List src, Write* src, Read* src"),
    ]);
}

#[test]
fn a_copy_lands_in_a_folder_under_its_own_name() {
    check(&[
        ("cp a b; cp /m/c src; cp -t new d", "Read a, Write b, Read /m/c, Write src/c, Read d, Write new/d"),
        (
            "cp -r src/. docs; cp *.md /m/",
            "Read* src/., Write docs, Read a.md, Write /m/a.md, Read b.md, Write /m/b.md",
        ),
        ("mkdir new; mv a new; mv b $x", "Write new, Unlink* a, Write new/a, Unlink* b"),
        ("ln -s /m/a; ln -s /m b; ln -s /m/c src", "Unlink a, Unlink b, Unlink src/c"),
        (
            "rsync -a --exclude /m src/ docs; rsync a host:/m; scp me@host:/m b",
            "Read* src/, Write docs, Read a, Write b",
        ),
    ]);
}

#[cfg(unix)]
#[test]
fn a_link_that_is_replaced_is_not_followed() {
    check(&[
        ("ln -sfn /m link", "Unlink link"),
        ("mv -T a link", "Unlink* a, Unlink link"),
        ("rm link && mkdir link && touch link/a b", "Unlink link, Write b"),
    ]);
}

#[test]
fn git_is_pointed_at_folders() {
    check(&[
        ("git -C /m -c a=b -C sub log -C /n", "Run /m, Run /m/sub"),
        ("git --git-dir=/m/.git --work-tree . add a", "Run /m/.git, Run ."),
        ("GIT_DIR=/m git log; export GIT_WORK_TREE=/n; git status", "Run /m, Run /n"),
        ("git push -u origin a/b; git push /m HEAD; git push file:///n; git push h:/o", "Run /m, Run /n"),
        ("git clone --depth 1 https://h/a.git; git clone -b x /m ~/b", "Write a, Write ~/b"),
        ("git worktree add -b x ../a; git worktree remove /m", "Write ../a, Unlink* /m"),
    ]);
}

#[test]
fn git_calls_and_programs_are_listed() {
    let reading = Fixture::new().read("sudo git -C /m stash drop $n; cd $x && /usr/bin/git gc | ./run").unwrap();
    let calls: Vec<_> =
        reading.git.iter().map(|call| format!("{:?} {} {:?}", call.cwd, call.subcommand, call.args)).collect();
    assert_eq!(calls, [r#"Some("/m") stash [Some("drop"), None]"#, "None gc []"]);
    assert_eq!(reading.programs, ["sudo", "git", "cd", "run"]);
}

#[test]
fn a_command_counts_as_writing_unless_it_plainly_is_not() {
    let cases = [
        ("cat a | grep '>' 2>&1 >/dev/null; echo 'R&D $x'", false),
        ("cd src && git log --oneline -- \"a b\" | head", false),
        ("sed -n 1,20p new_file.rs", false),
        ("cat $(ls) $UNSET", false),
        ("find . -name '*.rs'", false),
        ("echo x > $(cat name)", true),
        ("cd -; echo x >> f", true),
        ("cd -; sed -i s/x/y/ f", true),
        ("sed -n 'w out' f", true),
        ("sed $(cat options) s/x/y/ f", true),
        ("$(cat program) f", true),
        ("echo \"$(make)\"", true),
        ("scripts/test", true),
        ("git diff --output=f", true),
        ("git $(cat command)", true),
        ("find . -delete", true),
    ];
    let start = Start { cwd: "/none".as_ref(), home: "/none".as_ref(), variable: &|_| None };
    assert_eq!(cases.map(|(text, _)| (text, read(text, &start).unwrap().may_write)), cases);
}

#[test]
fn wiped_files_and_background_jobs_come_from_the_tree() {
    // The files that lose their content, and those that a job writes, if there is one.
    let cases = [
        ("echo 'R&D' > a; echo >> b; touch c; tee -a d; mv e f; cp -n g h", "a f", None),
        ("echo setsid && rm a 2>&1", "a", None),
        ("find . -name x -delete", "", None),
        ("echo > a; nohup server >> b 2>&1 &", "a", Some("b")),
        ("bash -c 'server > a &'", "a", Some("a")),
        ("tmux new -d server", "", Some("")),
    ];
    let start = Start { cwd: "/none".as_ref(), home: "/none".as_ref(), variable: &|_| None };
    let names = |paths: Vec<std::path::PathBuf>| {
        paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    for (text, wiped, job) in cases {
        let reading = read(text, &start).unwrap();
        assert_eq!(names(reading.wipes.into_iter().map(|touch| touch.path).collect()), wiped, "{text}");
        assert_eq!(reading.job.map(names).as_deref(), job, "{text}");
    }
}
