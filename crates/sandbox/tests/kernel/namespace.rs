//! What only the mount namespace does.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use relay_sandbox::Access::{Hidden, Read, Write};
use relay_sandbox::Backend;

use crate::fixture::{Fixture, each, has_program, own_user, skip};

fn fixtures() -> Vec<Fixture> {
    each(&[Backend::Namespace])
}

/// Runs a script with a ticket, where it may mount without touching the system's mounts.
fn with_own_mounts(fixture: &Fixture, script: &str) -> String {
    let flags = if fixture.user == 0 { "-m" } else { "-Urm" };
    fixture.succeeded(fixture.with_ticket("unshare").args([flags, "bash", "-ec", script]).output().unwrap())
}

#[test]
fn modes_and_hidden_names_are_covered_and_pins_are_no_boundary() {
    for mut fixture in fixtures() {
        fixture.outside("mkdir -p code/app secret; touch code/app/file secret/name");
        fixture.rules(Write, &[("code/app", Read), ("secret", Hidden)]);
        fixture.expect(
            &["touch new; ln new code/new; mkdir code/beside; mv code/beside code/renamed"],
            &["chmod +x code/app/file", "touch code/app/file", "chmod 755 secret", "ls secret | grep name"],
        );
        if fixture.user != 0 {
            fixture.expect(&[], &["ls secret"]);
        }
    }
}

#[test]
fn a_rule_behind_a_closed_folder_still_holds_once_it_is_opened() {
    for mut fixture in fixtures() {
        fixture.outside("mkdir -p code/app; chmod 0 code");
        fixture.rules(Write, &[("code/app", Read)]);
        fixture.inside("chmod 755 code; ! touch code/app/new");
    }
}

#[test]
fn the_mounts_cannot_be_undone() {
    if !has_program("mount") || !has_program("unshare") {
        return;
    }
    for mut fixture in fixtures() {
        fixture.outside("mkdir main");
        fixture.rules(Write, &[("main", Read)]);
        fixture.expect(
            &["unshare -Urm true", "test /.. -ef /"],
            &["mount -o remount,bind,rw main", "umount -l main", "unshare -Urm sh -c 'umount -l main; touch main/f'"],
        );
    }
}

#[test]
fn the_user_keeps_their_ids_and_all_but_two_capabilities() {
    for fixture in fixtures() {
        assert_eq!(fixture.inside("id -u; id -g"), fixture.outside("id -u; id -g"));
        let script = "grep CapEff /proc/self/status | cut -f2";
        let [inside, outside] =
            [fixture.inside(script), fixture.outside(script)].map(|set| u64::from_str_radix(&set, 16).unwrap());
        // Root without CAP_SYS_ADMIN gets a user namespace, where capabilities mean less.
        if fixture.user != 0 || outside & 1 << 21 != 0 {
            assert_eq!(inside, outside & !(1 << 19 | 1 << 21));
        }
    }
}

#[test]
fn mounts_from_outside_keep_their_limits_and_none_gets_out() {
    if !has_program("mount") || !has_program("unshare") {
        return;
    }
    for mut fixture in fixtures() {
        fixture.outside("mkdir -p work/{frozen,disk} main/disk");
        fixture.rules(Read, &[("work", Write)]);
        let script =
            "mount -t tmpfs -o ro none work/frozen; mount -t tmpfs none work/disk; mount -t tmpfs none main/disk
            mount --make-rshared /
            before=$(cat /proc/self/mountinfo)
            ./launcher -c 'touch work/disk/f && ! touch work/frozen/f && ! touch main/disk/f'
            test \"$before\" = \"$(cat /proc/self/mountinfo)\"
            ls work/disk";
        assert_eq!(with_own_mounts(&fixture, script), "f");
    }
}

#[test]
fn ssh_accepts_included_files_that_belong_to_root() {
    if own_user() != 0 {
        return skip("only root can make a file that belongs to root");
    }
    if !has_program("ssh") {
        return;
    }
    for mut fixture in fixtures().into_iter().filter(|fixture| fixture.user != 0) {
        fixture.outside(
            r#"umask 022; mkdir .ssh 'conf d'; ln -s ../real 'conf d/link.conf'
               echo "  include = \"$PWD/conf d/*.conf\" # $PWD/unused" > .ssh/config"#,
        );
        let root = fixture.root.display();
        let files = [
            ("real", format!("Port 2201\nInclude {root}/nested\n")),
            ("nested", "User nested\nMatch host other\nInclude none.* ~/by-tilde relative ~/secret\n".into()),
        ];
        let empty = ["by-tilde", ".ssh/relative", "secret", "unused"].map(|name| (name, String::new()));
        for (name, content) in files.into_iter().chain(empty) {
            fs::write(fixture.root.join(name), content).unwrap();
            fs::set_permissions(fixture.root.join(name), fs::Permissions::from_mode(0o644)).unwrap();
        }
        fixture.expect(&["ssh -F .ssh/config -G host | grep -cxE 'port 2201|user nested' | grep 2"], &[]);
        fixture.rules(Write, &[("secret", Hidden)]);
        fixture.expect(&["test -O by-tilde -a -O .ssh/relative"], &["cat secret", "test -O unused", "chmod +w real"]);
    }
}
