//! The names that sessions choose for worktrees. One becomes a folder and the end of a branch's name.

use unicode_normalization::UnicodeNormalization;

use git::refs;
use sys::{Error, Result, text};

use crate::model::context::Context;
use crate::model::project::Project;
use crate::model::worktree::{Worktree, open_main_copy};

/// Leaves room for git's and our own suffixes within a file name's 255 bytes.
const LONGEST: usize = 200;

/// Spaces and slashes become dashes, since "fix login" and "fix/login" plainly mean a name.
pub(crate) fn tidy(given: &str, branch_prefix: &str) -> Result<String> {
    let given = given.trim();
    let bare = given.strip_prefix(branch_prefix).filter(|_| branch_prefix.ends_with('/')).unwrap_or(given);
    // No tidying shortens a sensible name by this much.
    let bare = if bare.len() > LONGEST * 16 { "" } else { bare };
    let is_gap = |c: char| c == '/' || c.is_whitespace() && !c.is_control();
    let name =
        bare.split(is_gap).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-").nfc().collect::<String>();
    // Zero-width and direction marks would make two names look alike. Joiners belong to some scripts.
    let is_invisible = |c| matches!(c, '\u{200b}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}');
    let is_allowed = |c: char| {
        if c.is_ascii() {
            c.is_ascii_alphanumeric() || "-_.+#".contains(c)
        } else {
            !c.is_control() && !is_invisible(c)
        }
    };
    let is_valid = (1..=LONGEST).contains(&name.len())
        && name.chars().all(is_allowed)
        && !name.starts_with('-')
        && !given.starts_with('/')
        && git2::Reference::is_valid_name(&refs::branch(&name));
    if is_valid {
        return Ok(name);
    }
    Err(Error::input(format!("{:?} cannot name a worktree", text::shortened(given, 60)))
        .hint(format!("Use letters of any script, digits, dashes and underscores, up to {LONGEST} bytes")))
}

/// The worktree of that name, which may have yet to be made.
pub(crate) fn resolve(context: &Context, project: &Project, given: &str) -> Result<Worktree> {
    let prefix = &context.config.worktree.branch_prefix.0;
    let name = tidy(given, prefix)?;
    let exact = Worktree::named(context, &project.id, &name)?;
    if exact.is_recorded() && cfg!(target_os = "linux") {
        return Ok(exact);
    }
    // Some file systems could not keep the two apart, and a phone capitalises by itself.
    if let Some(existing) =
        Worktree::names_in(context, &project.id).find(|other| other.to_lowercase() == name.to_lowercase())
    {
        return Worktree::named(context, &project.id, &existing);
    }
    let (main, branch) = (open_main_copy(&project.id, &project.main_copy)?, context.config.worktree.branch_for(&name));
    let reference = refs::branch(&branch);
    let is_plugins = || {
        let log = refs::log(&main, &reference);
        prefix == "opencode/"
            || log.is_some_and(|log| {
                log.iter().next_back().is_some_and(|birth| birth.message_bytes() == Some(b"opencode-relay"))
            })
    };
    // The plugin would go on to move that branch.
    if main.find_reference(&reference).is_ok() && !is_plugins() {
        return Err(
            Error::input(format!("the project already has a branch `{branch}` of its own")).hint("Choose another name")
        );
    }
    Ok(exact)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn plain_intents_are_mended_and_the_rest_is_refused() {
        let cases = [
            ("登录修复", Some("登录修复")),
            ("हिन्दी", Some("हिन्दी")),
            (" fix login ", Some("fix-login")),
            ("feat/login", Some("feat-login")),
            ("opencode/login", Some("login")),
            ("cafe\u{301}", Some("café")),
            ("../x", None),
            ("/etc", None),
            (".git", None),
            ("a..b", None),
            ("x.lock", None),
            ("-rf", None),
            ("a\nb", None),
            ("a@{1}", None),
            ("$(x)", None),
            ("a\u{202e}b", None),
        ];
        let wrong: Vec<_> =
            cases.iter().filter(|(given, wanted)| tidy(given, "opencode/").ok().as_deref() != *wanted).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    proptest! {
        #![proptest_config(relay_testing::seeded(2000))]

        #[test]
        fn an_accepted_name_is_one_folder_and_a_valid_branch(given in "[a-b./\\\\ ~^:@{*\\-\0中]{0,6}(\\.lock)?") {
            if let Ok(name) = tidy(&given, "opencode/") {
                let parts: Vec<_> = std::path::Path::new(&name).components().collect();
                prop_assert!(matches!(parts[..], [std::path::Component::Normal(_)]) && !name.starts_with('.'));
                prop_assert_eq!(git2::Branch::name_is_valid(&format!("opencode/{name}")), Ok(true));
                prop_assert_eq!(tidy(&name, "opencode/").unwrap(), name);
            }
        }
    }
}
