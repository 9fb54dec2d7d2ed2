//! Many refs at once, as the text of a `packed-refs` file. libgit2 would make an object of each.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use git2::{Reference, Repository};

use sys::{Result, files, paths};

use crate::refs::{self, Refs};

/// The repository's direct refs whose names are wanted.
pub fn of(repository: &Repository, is_wanted: impl Fn(&str) -> bool) -> Result<String> {
    if refs::uses_reftable(repository) {
        let all = repository.references()?.flatten();
        let direct = all.filter_map(|found| Some((found.name().ok()?.to_owned(), found.target()?)));
        return Ok(from_refs(&direct.filter(|(name, _)| is_wanted(name)).collect()));
    }
    // Loose ones first: git packs a ref before it deletes its file, so none slips between.
    let mut loose = BTreeMap::new();
    read_loose(repository.commondir(), &is_wanted, &mut loose)?;
    if repository.path() != repository.commondir() {
        read_loose(repository.path(), &is_wanted, &mut loose)?;
    }
    let packed = files::read(&repository.commondir().join("packed-refs"))?.unwrap_or_default();
    let mut all: Vec<_> = entries(&packed).filter(|(name, _)| is_wanted(name) && !loose.contains_key(*name)).collect();
    all.extend(loose.iter().filter_map(|(name, hex)| Some((name.as_str(), hex.as_deref()?))));
    all.sort_by_key(|(name, _)| *name);
    Ok(text(all))
}

/// A symbolic or broken ref has no id, and still hides a packed one of its name.
fn read_loose(
    git_dir: &Path,
    is_wanted: impl Fn(&str) -> bool,
    found: &mut BTreeMap<String, Option<String>>,
) -> Result<()> {
    files::walk(&git_dir.join("refs"), |entry| {
        let path = entry.path();
        let name = String::from_utf8(paths::to_bytes(paths::below(&path, git_dir)).into_owned()).ok();
        let is_ref = |name: &String| is_wanted(name) && path.is_file() && Reference::is_valid_name(name);
        if let Some((name, Some(content))) = name.filter(is_ref).map(|name| (name, std::fs::read_to_string(&path).ok()))
        {
            found.insert(name, crate::id(content.trim_end()).map(|id| id.to_string()));
        }
        Ok(true)
    })
}

/// Each name with its id. The header and the lines of peeled tags have no such pair.
fn entries(text: &[u8]) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.lines().filter_map(|line| line.to_str().ok()?.split_once(' '));
    pairs.filter(|(hex, _)| matches!(hex.len(), 40 | 64)).map(|(hex, name)| (name, hex))
}

/// It claims no peeled tags, so git looks those up.
fn text<'a>(sorted: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let mut text = String::from("# pack-refs with: sorted \n");
    sorted.into_iter().for_each(|(name, hex)| text.extend([hex.as_ref(), " ", name, "\n"]));
    text
}

pub fn from_refs(refs: &Refs) -> String {
    text(refs.iter().map(|(name, id)| (name.as_str(), id.to_string())))
}

pub fn parse(text: impl AsRef<[u8]>) -> Refs {
    entries(text.as_ref()).filter_map(|(name, hex)| Some((name.to_owned(), crate::id(hex)?))).collect()
}

pub fn read(file: &Path) -> Result<Refs> {
    Ok(parse(files::read(file)?.unwrap_or_default()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Git;

    proptest! {
        #![proptest_config(relay_testing::seeded(12))]

        #[test]
        fn refs_read_as_git_lists_them(steps in prop::collection::vec(("refs/(heads|tags)/[a中]([-/.][ab])?", 0..6), 0..14)) {
            let folder = tempfile::tempdir().unwrap();
            let run = |args: &[&str]| {
                Git::at(&sys::Env::Process, folder.path()).run(["-c", "user.name=a", "-c", "user.email=a@example.invalid"]).args(args).run().unwrap()
            };
            run(&["init"]);
            for (name, step) in &steps {
                let commit = run(&["commit-tree", "-m", name, "4b825dc642cb6eb9a060e54bf8d69288fbee4904"]).text();
                match step {
                    0 => run(&["pack-refs", "--all"]),
                    1 => run(&["update-ref", "--no-deref", "-d", name]),
                    2 => run(&["symbolic-ref", name, "refs/heads/nowhere"]),
                    3 => run(&["tag", "-m", "annotated", refs::short_name(name), &commit]),
                    _ => run(&["update-ref", "--no-deref", name, &commit]),
                };
                files::write(&folder.path().join(".git/refs/heads/backup~"), &commit).unwrap();
            }
            let listed = run(&["for-each-ref", "--format=%(objectname) %(refname)"]).text();
            let ours = of(&crate::open(folder.path()).unwrap(), |_| true).unwrap();
            prop_assert_eq!(ours.lines().skip(1).collect::<Vec<_>>(), listed.lines().collect::<Vec<_>>());
            prop_assert_eq!(from_refs(&parse(&ours)), ours);
        }
    }
}
