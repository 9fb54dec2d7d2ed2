//! Finding the plan, failing closed, and handing the process over unchanged.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use relay_sandbox::Access::{Hidden, Read, Write};
use relay_sandbox::{Backend, DEFAULT_PLAN, PROBE_FLAG, Rule, TICKET_VARIABLE};

use crate::fixture::{BOTH, Fixture, each, own_user, text};

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.args(["-c", "echo ran"]).output().unwrap();
    let message = text(&output.stderr);
    assert_eq!((output.status.code(), text(&output.stdout).as_str()), (Some(126), ""), "{message}");
    assert!(message.starts_with("opencode-relay: ") && message.contains(cause) && !message.contains('\n'), "{message}");
}

#[test]
fn a_ticket_is_deleted_and_leaves_the_environment() {
    let fixture = Fixture::new(None, own_user());
    assert!(!fixture.inside("env").contains(TICKET_VARIABLE));
    assert!(!fixture.root.join("ticket").exists());
}

#[test]
fn a_file_that_is_no_ticket_is_not_deleted() {
    let fixture = Fixture::new(None, own_user());
    let (notes, plan) = (fixture.root.join("notes"), fixture.root.join(DEFAULT_PLAN));
    for content in ["", "short", "a file of the user's own"] {
        fs::write(&notes, content).unwrap();
        assert_refused(fixture.launcher().env(TICKET_VARIABLE, &notes), "cannot use the sandbox plan");
        assert_eq!(fs::read_to_string(&notes).unwrap(), content);
    }
    fs::write(&plan, fixture.plan.encode()).unwrap();
    fixture.succeeded(fixture.launcher().env(TICKET_VARIABLE, &plan).args(["-c", "true"]).output().unwrap());
    assert!(plan.exists());
}

#[test]
fn without_a_ticket_the_plan_beside_the_link_is_used_and_kept() {
    let fixture = Fixture::new(None, own_user());
    fixture.outside("mkdir shell; ln -s ../launcher shell/bash");
    fs::write(fixture.root.join("shell").join(DEFAULT_PLAN), fixture.plan.encode()).unwrap();
    let link = || fixture.command(fixture.root.join("shell/bash"));
    assert_eq!(fixture.succeeded(link().args(["-c", "echo $0"]).output().unwrap()), "/bin/bash");
    fixture.succeeded(link().env(TICKET_VARIABLE, "").args(["-c", "true"]).output().unwrap());

    assert_refused(link().env(TICKET_VARIABLE, "/no\nticket"), "cannot read the sandbox plan");
    assert_refused(link().arg0("bash").current_dir(fixture.root.join("shell")), "not started by its path");
}

#[test]
fn nothing_runs_without_a_plan_that_can_be_applied() {
    let mut fixture = Fixture::new(None, own_user());
    assert_refused(&mut fixture.command(fixture.root.join("launcher")), DEFAULT_PLAN);

    let mut launcher = fixture.launcher();
    fs::write(fixture.root.join("ticket"), &fixture.plan.encode()[..20]).unwrap();
    assert_refused(&mut launcher, "cut short");
    assert!(!fixture.root.join("ticket").exists());

    fixture.plan.program = "/no/shell".into();
    assert_refused(&mut fixture.launcher(), "cannot start /no/shell");
    fixture.plan.backend = Some(Backend::Seatbelt);
    assert_refused(&mut fixture.launcher(), "no seatbelt sandbox");
    fixture.plan.rules.push(Rule { path: "relative".into(), access: Read });
    assert_refused(&mut fixture.launcher(), "is relative");
}

#[test]
fn a_probe_of_what_is_not_there_gives_a_reason() {
    let fixture = Fixture::new(None, own_user());
    for name in ["seatbelt", "other"] {
        let output = fixture.command(fixture.root.join("launcher")).args([PROBE_FLAG, name]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains(name));
    }
}

#[test]
fn the_shell_gets_the_launchers_process_and_arguments() {
    for fixture in each(&BOTH) {
        let mut launcher = fixture.launcher();
        launcher.args(["-c", r#"printf '%s|' $$ "$@"; exit 7"#, "name", "", "a b"]).arg(OsStr::from_bytes(b"\xff"));
        let child = launcher.stdout(Stdio::piped()).spawn().unwrap();
        let expected = [format!("{}||a b|", child.id()).as_bytes(), b"\xff|"].concat();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stdout), (Some(7), expected));
        assert_eq!(fixture.launcher().args(["-c", "kill $$"]).status().unwrap().signal(), Some(libc::SIGTERM));
    }
}

#[test]
fn signals_descriptors_and_umask_arrive_as_they_came() {
    for mut fixture in each(&BOTH) {
        fixture.outside("mkdir work secret");
        fixture.rules(Read, &[("work", Write), ("secret", Hidden)]);
        fixture.plan.program = "/usr/bin/env".into();
        for set_up in ["", "trap '' PIPE HUP; umask 077; exec 7</dev/null <&-;"] {
            for report in ["grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status", "ls /proc/self/fd"] {
                let through = |program: &str| {
                    let mut shell = fixture.with_ticket("/bin/bash");
                    // SAFETY: these calls are safe after a fork, and all zeros is an empty set.
                    unsafe {
                        shell.pre_exec(|| {
                            let mut blocked = std::mem::zeroed();
                            libc::sigaddset(&mut blocked, libc::SIGUSR1);
                            libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
                            Ok(())
                        })
                    };
                    fixture
                        .succeeded(shell.args(["-c", &format!("{set_up} exec {program} {report}")]).output().unwrap())
                };
                assert_eq!(through("./launcher"), through("env"));
            }
        }
    }
}
