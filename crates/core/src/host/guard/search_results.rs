//! Takes out of a search's or a listing's result whatever the file tools may not read.

use std::path::Path;

use sys::paths::Resolver;

use crate::access::policy::{Policy, Zone};

/// glob prints a path on each line; grep prints `path:` and then its indented matches.
pub(super) fn sift_search(policy: &Policy, output: &str) -> Option<String> {
    let mut resolver = Resolver::default();
    let (mut kept, mut is_shown, mut matches, mut is_changed) = (Vec::new(), true, 0, false);
    for line in output.lines() {
        if Path::new(line).is_absolute() {
            let path = Path::new(line.strip_suffix(':').unwrap_or(line));
            is_shown = !policy.is_denied(path) && policy.file_tools_may_read(policy.zone(&resolver.resolve(path)));
        } else if line.starts_with("(Results") {
            is_shown = true;
        }
        is_changed |= !is_shown;
        if is_shown {
            matches += usize::from(line.starts_with("  Line "));
            kept.push(line.to_owned());
        }
    }
    if !is_changed {
        return None;
    }
    if !kept.iter().any(|line| Path::new(line).is_absolute()) {
        let cut_short = kept.iter().any(|line| line.starts_with("(Results"));
        return Some(
            if cut_short {
                "No files found before the search reached its limit. Try a narrower path."
            } else {
                "No files found"
            }
            .into(),
        );
    }
    // The count would tell how often a hidden file matches.
    if let Some(first) = kept.first_mut().filter(|line| line.starts_with("Found ")) {
        *first = format!("Found {matches} matches");
    }
    Some(kept.join("\n").trim_end().into())
}

/// `read` of a folder prints a name on each line.
pub(super) fn sift_listing(policy: &Policy, folder: &Path, output: &str) -> Option<String> {
    let is_hidden = |line: &&str| {
        let path = folder.join(line.trim_end_matches('/'));
        // The host's tags and remarks begin like this, and so do names such as `(admin)`.
        let is_remark = line.starts_with(['<', '(']) && path.symlink_metadata().is_err();
        !line.is_empty() && !line.starts_with('/') && !is_remark && matches!(policy.zone(&path), Zone::Hidden(_))
    };
    output
        .lines()
        .any(|line| is_hidden(&line))
        .then(|| output.lines().filter(|line| !is_hidden(line)).collect::<Vec<_>>().join("\n"))
}
