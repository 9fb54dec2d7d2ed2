//! The Seatbelt profile's text, on every system.

use std::path::Path;

use relay_sandbox::Access::{self, Hidden, Read, Write};
use relay_sandbox::seatbelt::Profile;
use relay_sandbox::{Backend, Plan, Rule};

fn profile(elsewhere: Access, rules: &[(&str, Access)]) -> Profile {
    let rules = rules.iter().map(|&(path, access)| Rule { path: path.into(), access }).collect();
    let plan = Plan { backend: Some(Backend::Seatbelt), program: "/bin/zsh".into(), elsewhere, rules };
    Profile::new(&plan, |path| path != Path::new("/missing"))
}

fn show(profile: &Profile) -> String {
    let parameters: Vec<_> = profile.parameters.iter().map(|parameter| format!("-D {}", parameter.display())).collect();
    format!("{}\n{}", profile.text, parameters.join("\n"))
}

#[test]
fn a_bound_session_writes_only_where_a_rule_allows() {
    let rules = [
        ("/Users/ada/state/worktrees/app/one", Write),
        ("/Users/ada/state", Hidden),
        ("/Users/ada/code", Read),
        ("/Users/ada/.cargo", Write),
        ("/Users/ada/.cargo/bin", Read),
        ("/private/tmp", Write),
        ("/missing", Write),
    ];
    insta::assert_snapshot!("bound", show(&profile(Read, &rules)));
}

#[test]
fn an_unbound_session_cannot_rename_the_way_to_a_protected_folder() {
    let rules = [("/Users/ada/code/app", Read), ("/Users/ada/.netrc", Hidden)];
    insta::assert_snapshot!("unbound", show(&profile(Write, &rules)));
}

#[test]
fn a_path_never_enters_the_text() {
    let odd = profile(Read, &[("/x\")) (allow default) ;\n", Write)]);
    assert_eq!(odd.text, profile(Read, &[("/x", Write)]).text);
}
