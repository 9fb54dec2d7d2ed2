//! Where Landlock differs.

use relay_sandbox::Access::{Hidden, Read, Write};
use relay_sandbox::{Backend, PROBE_FLAG};

use crate::fixture::each;

#[test]
fn splits_foretells_where_no_entry_can_be_made() {
    for mut fixture in each(&[Backend::Landlock]) {
        fixture.outside("mkdir -p home/{code/{app,notes},cache}; touch home/file");
        fixture.rules(Read, &[("home", Write), ("home/code/app", Read), ("home/cache/missing", Hidden)]);
        let split = |folder: &&str| fixture.plan.splits(&fixture.root.join(folder));
        let folders = [".", "home", "home/code", "home/code/app", "home/code/notes", "home/cache"];
        assert_eq!(folders.into_iter().filter(split).collect::<Vec<_>>(), ["home", "home/code"]);
        fixture.expect(
            &["touch home/code/notes/new home/cache/new", "echo x > home/file"],
            &["touch home/new", "touch home/code/new", "rm home/file"],
        );
    }
}

#[test]
fn a_rule_behind_a_closed_folder_still_holds_once_it_is_opened() {
    for mut fixture in each(&[Backend::Landlock]) {
        fixture.outside("mkdir -p code/app; chmod 0 code");
        fixture.rules(Write, &[("code/app", Read)]);
        fixture.inside("chmod 755 code; ! touch code/app/new");
    }
}

/// Inside Landlock, as on Ubuntu 24.04, a namespace can be made but nothing can be mounted in it.
#[test]
fn the_namespace_probe_fails_where_mounts_are_denied() {
    for mut fixture in each(&[Backend::Landlock]) {
        fixture.rules(Write, &[]);
        let answer = fixture.inside(&format!("./launcher {PROBE_FLAG} namespace 2>&1 || echo $?"));
        assert!(answer.starts_with("cannot ") && answer.ends_with("\n1"), "{answer}");
    }
}
