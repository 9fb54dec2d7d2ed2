//! What both back ends enforce, and the ordinary work that both must leave alone.

use relay_sandbox::Access::{Hidden, Read, Write};
use relay_sandbox::Rule;

use crate::fixture::{BOTH, each, has_program};

#[test]
fn a_bound_command_writes_only_where_a_rule_allows() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir main work; echo kept > main/file");
        fixture.rules(Read, &[("main", Read), ("work", Write), ("missing", Write), ("main/file/below", Hidden)]);
        fixture.expect(
            &["cat main/file", "cd work; mkdir a b; echo x > a/f; ln a/f b/g; mv a b; ln -s f b/l; : > b/g; rm -r b"],
            &[
                "echo x > main/file",
                "sed -i s/kept/lost/ main/file",
                "rm main/file",
                "mv main/file work",
                "ln main/file work/link",
                "ln -s ../main work/way; touch work/way/new",
                "echo x > /..$PWD/main/file",
                "echo x > /proc/self/cwd/main/file",
                "echo x > /proc/$PPID/root$PWD/main/file",
                "mkdir missing",
            ],
        );
        assert_eq!(fixture.outside("cat main/file; echo * main/*"), "kept\nlauncher main work main/file");
    }
}

#[test]
fn rules_nest_for_folders_and_for_files() {
    for mut fixture in each(&BOTH) {
        fixture.outside(
            "mkdir -p w/{free,r/w} h/{deep/w/{h,free},r,other}
             for f in w/{ro,secret} w/r/{f,rw} h/{f,ro,deep/rw,r/f,other/f,deep/w/h/f}; do echo text > $f; done",
        );
        let folders = [("w", Write), ("w/r", Read), ("w/r/w", Write), ("h", Hidden), ("h/r", Read)];
        let deeper = [("h/deep/w", Write), ("h/deep/w/h", Hidden)];
        let files = [("w/ro", Read), ("w/secret", Hidden), ("w/r/rw", Write), ("h/ro", Read), ("h/deep/rw", Write)];
        for elsewhere in [Read, Write] {
            fixture.rules(elsewhere, &[&files[..], &deeper, &folders].concat());
            fixture.expect(
                &[
                    "touch w/free/new w/r/w/new h/deep/w/free/new",
                    "echo more >> w/r/rw; echo more >> h/deep/rw",
                    "for f in w/ro w/r/f h/ro h/r/f h/deep/rw; do grep text $f; done",
                ],
                &[
                    "touch w/r/new",
                    "touch h/new",
                    "touch h/r/new",
                    "echo x >> w/ro",
                    "echo x >> h/ro",
                    "echo x >> w/secret",
                    "rm -f w/ro",
                    "mv w/secret w/free",
                    "cat w/secret",
                    "cat h/f",
                    "cat h/other/f",
                    "cat h/deep/w/h/f",
                ],
            );
        }
        assert_eq!(fixture.outside("cat h/deep/rw"), "text\nmore\nmore");
    }
}

#[test]
fn the_way_to_a_protected_path_cannot_be_renamed() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir -p home/{code/{app,notes},keys,other}; touch home/keys/key; ln -s code/app home/link");
        fixture.rules(Write, &[("home/code/app", Read), ("home/keys/key", Hidden)]);
        fixture.expect(
            &["touch home/other/f; ln home/other/f home/code/notes/f"],
            &[
                "mv home old",
                "mv home/code home/old",
                "mv home/code/app home/code/old",
                "mv home/keys home/old",
                "touch home/link/new",
            ],
        );
    }
}

#[test]
fn the_working_directory_is_under_the_rules_too() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir main");
        fixture.rules(Write, &[("main", Read)]);
        let output =
            fixture.launcher().current_dir(fixture.root.join("main")).args(["-c", "! touch new && pwd -P"]).output();
        assert_eq!(fixture.succeeded(output.unwrap()), fixture.root.join("main").to_str().unwrap());
    }
}

#[test]
fn devices_ptys_and_sockets_work() {
    if !has_program("python3") {
        return;
    }
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir work secret");
        fixture.rules(Read, &[("work", Write), ("secret", Hidden)]);
        let serve = |family, address| {
            format!(
                "python3 -c 'from socket import *; s = socket({family}); s.bind({address}); s.listen(); \
                 socket({family}).connect(s.getsockname())'"
            )
        };
        fixture.expect(
            &[
                "echo x > /dev/null; head -c1 /dev/urandom; cat <(echo x); echo x > /proc/self/comm",
                "{ echo x > /dev/stderr; } 2>&1 | grep x",
                "rm $(mktemp -p /dev/shm)",
                "python3 -c 'import os; os.open(os.ttyname(os.openpty()[1]), os.O_RDWR)'",
                "python3 -c 'import multiprocessing as m; m.Lock()'",
                &serve("AF_UNIX", r#""work/socket""#),
                &serve("AF_INET", r#"("127.0.0.1", 0)"#),
            ],
            &[],
        );
    }
}

#[test]
fn dev_stderr_works_when_it_leads_to_a_hidden_file() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir state");
        fixture.rules(Read, &[("state", Hidden)]);
        let script = "./launcher -c 'echo said > /dev/stderr' 2> state/log; cat state/log";
        assert_eq!(fixture.succeeded(fixture.with_ticket("/bin/bash").args(["-c", script]).output().unwrap()), "said");
    }
}

#[test]
fn thousands_of_rules_need_few_descriptors() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir -p {1..700}/{free,in/main,secret}; touch 700/secret/f");
        for number in 1..=700 {
            let rules = [("", Write), ("/in/main", Read), ("/secret", Hidden)];
            let rule = |(name, access)| Rule { path: fixture.root.join(format!("{number}{name}")), access };
            fixture.plan.rules.extend(rules.map(rule));
        }
        let script = "ulimit -n 16; ./launcher -c 'cd 700 && touch free/f && ! touch in/main/f && ! cat secret/f && ! mv in out'";
        fixture.succeeded(fixture.with_ticket("/bin/bash").args(["-c", script]).output().unwrap());
    }
}
