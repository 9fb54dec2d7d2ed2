//! A plan in the form that back ends apply: only the paths at which access changes, outermost first.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::{Access, Plan};

/// Devices, shared memory, ptys and `/proc` work as they do outside, unless a rule names them.
const SYSTEM_FOLDERS: [&str; 2] = ["/dev", "/proc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer<'a> {
    pub path: &'a Path,
    pub access: Access,
    /// The position of the nearest layer around this one. Only `/`, which comes first, has none.
    pub parent: Option<usize>,
}

/// The layers of a plan, in an order in which each is directly followed by all those inside it.
///
/// `keep` is asked about each rule that changes access, so that a caller can leave out missing paths.
pub fn of(plan: &Plan, mut keep: impl FnMut(&Path) -> bool) -> Vec<Layer<'_>> {
    let mut rules: Vec<_> = plan.rules.iter().map(|rule| (rule.path.as_path(), rule.access)).collect();
    rules.push((Path::new("/"), plan.elsewhere));
    rules.extend(SYSTEM_FOLDERS.map(|folder| (Path::new(folder), Access::Write)));
    // The sort is stable, so the plan's own rule for a path is the one that stays.
    rules.sort_by_key(|&(path, _)| path);
    rules.dedup_by_key(|&mut (path, _)| path);

    let mut layers: Vec<Layer> = Vec::with_capacity(rules.len());
    for (path, access) in rules {
        let mut parent = layers.len().checked_sub(1);
        while let Some(outer) = parent.filter(|&outer| !path.starts_with(layers[outer].path)) {
            parent = layers[outer].parent;
        }
        if parent.is_none_or(|outer| layers[outer].access != access && keep(path)) {
            layers.push(Layer { path, access, parent });
        }
    }
    layers
}

/// The folders with this access that lead to a layer inside them, `/` aside.
///
/// Writable ones must not be renamed, or the layer would move out from under its rule. Hidden ones
/// must let the command through to that layer.
pub fn ancestors<'a>(layers: &[Layer<'a>], access: Access) -> BTreeSet<&'a Path> {
    let mut found = BTreeSet::new();
    for layer in layers {
        let Some(outer) = layer.parent.map(|outer| layers[outer]).filter(|outer| outer.access == access) else {
            continue;
        };
        for folder in layer.path.ancestors().skip(1) {
            if folder.parent().is_none() || !found.insert(folder) || folder == outer.path {
                break;
            }
        }
    }
    found
}

/// A path that cannot be looked at counts as there: its rule may matter after a `chmod`.
pub fn may_exist(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| is_missing(&error))
}

pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::Access::{Hidden, Read, Write};
    use crate::Rule;

    fn plan(elsewhere: Access, rules: impl IntoIterator<Item = (impl Into<PathBuf>, Access)>) -> Plan {
        let rules = rules.into_iter().map(|(path, access)| Rule { path: path.into(), access }).collect();
        Plan { backend: None, program: "/bin/sh".into(), elsewhere, rules }
    }

    /// As bytes, `/a-b` sorts between `/a` and `/a/b`.
    fn any_path() -> impl Strategy<Value = PathBuf> {
        vec(select(&["a", "a-b", "b"][..]), 0..4).prop_map(|names| format!("/{}", names.join("/")).into())
    }

    proptest! {
        #[test]
        fn the_last_layer_over_a_path_gives_the_plans_access(
            elsewhere in select(&[Read, Write][..]),
            rules in btree_map(any_path(), select(&[Hidden, Read, Write][..]), 0..12),
            path in any_path(),
        ) {
            let plan = plan(elsewhere, rules.into_iter().rev());
            let layers = of(&plan, |_| true);
            let last = layers.iter().rfind(|layer| path.starts_with(layer.path)).unwrap();
            prop_assert_eq!(last.access, plan.access(&path));
            for layer in &layers[1..] {
                prop_assert_ne!(layer.access, layers[layer.parent.unwrap()].access);
            }
        }
    }

    #[test]
    fn ancestors_stop_at_the_layer_around_them() {
        let plan = plan(Read, [("/a/b", Write), ("/a/b/c/d", Hidden), ("/a/b/c/d/e/f", Read)]);
        let layers = of(&plan, |_| true);
        assert_eq!(ancestors(&layers, Write), ["/a/b", "/a/b/c"].map(Path::new).into());
        assert_eq!(ancestors(&layers, Hidden), ["/a/b/c/d", "/a/b/c/d/e"].map(Path::new).into());
    }
}
