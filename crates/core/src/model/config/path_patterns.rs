//! `deny_paths` and `allow_paths`. A pattern covers what it matches and everything below that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use sys::glob::{self, Next};
use sys::{Error, ErrorKind, Result, paths, text};

use super::{Guard, PathPattern};

/// How many folder entries are looked at to turn globs into paths that a kernel can hide.
const MOST_ENTRIES: usize = 5000;

/// The config's patterns. They are compiled as it loads, so that one which cannot be is a mistake like any other.
#[derive(Clone, Default)]
pub(crate) struct PathRules {
    pub denied: Patterns,
    /// These open a place, whatever else applies to it.
    pub allowed: Patterns,
    /// These only lift `deny_paths`: `**/.env.example` must not open the one in a main copy.
    pub allowed_anywhere: Patterns,
}

impl PathRules {
    pub fn new(guard: &Guard, home: &Path) -> Result<Self> {
        let allowed = |floats: bool| {
            Patterns::new(guard.allow_paths.iter().filter(|pattern| is_floating(pattern) == floats), home)
                .map_err(|error| error.during("guard.allow_paths"))
        };
        let denied = Patterns::new(guard.deny_paths.iter(), home).map_err(|error| error.during("guard.deny_paths"))?;
        Ok(Self { denied, allowed: allowed(false)?, allowed_anywhere: allowed(true)? })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Patterns {
    /// Spelt as given and with links resolved, as is the start of every glob.
    literal: HashSet<PathBuf>,
    globs: GlobSet,
    /// Where each glob's matches can be, and how deep below.
    searches: Vec<(PathBuf, usize)>,
}

/// A pattern such as `**/.env` or `*.pem`, which names no folder and matches anywhere.
fn is_floating(pattern: &PathPattern) -> bool {
    let path = Path::new(&pattern.0);
    !path.has_root() && !path.starts_with("~")
}

impl Patterns {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a PathPattern>, home: &Path) -> Result<Self> {
        let (mut result, mut globs) = (Self::default(), GlobSetBuilder::new());
        let mut add_glob = |glob: String| {
            let built =
                GlobBuilder::new(&glob).literal_separator(true).case_insensitive(!cfg!(target_os = "linux")).build();
            built.map(|glob| _ = globs.add(glob)).map_err(|error| {
                let (glob, cause) = (text::shortened(&glob, 200), error.kind());
                Error::new(ErrorKind::Config, format!("the glob {glob:?} cannot be used ({cause})")).hint("Correct it")
            })
        };
        for pattern in patterns {
            let text = pattern.0.trim_end_matches('/').trim_end_matches("/**");
            if is_floating(pattern) {
                add_glob(format!("**/{}", text.trim_start_matches("./").trim_start_matches("**/")))?;
                result.searches.push((paths::resolve(home), 1));
                continue;
            }
            let (start, rest) = glob::split(text);
            let spelt = paths::absolute(format!("{start}/"), home, home);
            let real = paths::resolve(&spelt);
            if !rest.is_empty() {
                result.searches.push((real.clone(), glob::depth(rest)));
            }
            for folder in HashSet::from([spelt, real]) {
                if !rest.is_empty() {
                    let prefix = String::from_utf8_lossy(&paths::to_bytes(&folder)).replace('\\', r"\\");
                    add_glob(format!("{}/{rest}", globset::escape(prefix.trim_end_matches('/'))))?;
                }
                // Brackets and braces are also ordinary characters in a name, as in `app/[id]`.
                if !text.contains(['*', '?']) {
                    result.literal.insert(folder.join(rest).components().collect());
                }
            }
        }
        result.searches.sort();
        result.searches.dedup();
        result.globs = globs.build().map_err(|_| {
            Error::new(ErrorKind::Config, "the globs are too many or too intricate to compile")
                .hint("Use fewer or simpler ones")
        })?;
        Ok(result)
    }

    pub fn is_empty(&self) -> bool {
        self.literal.is_empty() && self.globs.is_empty()
    }

    pub fn has_globs(&self) -> bool {
        !self.globs.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.literal.contains(path) || self.has_globs() && self.globs.is_match(path)
    }

    /// With `inside`, only matches below that folder count.
    pub fn covers(&self, path: &Path, inside: Option<&Path>) -> bool {
        !self.is_empty()
            && path.ancestors().take_while(|folder| Some(*folder) != inside).any(|folder| self.matches(folder))
    }

    /// The literal paths, and what the globs match at present as far as that is cheap to find.
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut found: Vec<_> = self.literal.iter().cloned().collect();
        // The file tools are judged by the patterns themselves, so a folder that cannot be listed opens nothing to them.
        glob::walk(self.searches.clone(), MOST_ENTRIES, |entry| {
            let is_match = self.matches(&entry.path());
            found.extend(is_match.then(|| entry.path()));
            if is_match { Next::Skip } else { Next::Enter }
        });
        found
    }
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn covers(pattern: &str, path: &str) -> bool {
        Patterns::new([PathPattern(pattern.into())].iter(), "/no [home]".as_ref()).unwrap().covers(path.as_ref(), None)
    }

    #[test]
    fn patterns_are_real_globs_and_cover_what_is_below() {
        let cases = [
            ("/a/b", "/a/b/c/d", true),
            ("/a/b/", "/a/b", true),
            ("/a/b", "/a/bc", false),
            ("/a/b/**", "/a/b", true),
            ("/a/*.pem", "/a/k.pem", true),
            ("/a/*.pem", "/a/b/k.pem", false),
            ("/a/**/*.pem", "/a/b/c/k.pem", true),
            ("/a/*/keys", "/a/b/keys/k", true),
            ("/*/keys", "/a/keys", true),
            ("~/.{aws,kube}", "/no [home]/.kube/config", true),
            ("~/.ssh/id_*", "/no [home]/.ssh/config", false),
            ("**/.env", "/x/y/.env", true),
            (".env", "/x/.env.example", false),
            ("secrets/**", "/x/secrets/k", true),
            ("/app/[id]", "/app/[id]/page", true),
            ("/**", "/a", true),
        ];
        let wrong: Vec<_> = cases.iter().filter(|(pattern, path, wanted)| covers(pattern, path) != *wanted).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_glob_that_cannot_be_compiled_is_an_error_and_not_dropped() {
        let huge = "?".repeat(200_000);
        for (pattern, wanted) in [(r"keys\/", "cannot be used"), (&huge, "too intricate")] {
            let pattern = PathPattern::try_from(pattern.to_owned()).unwrap();
            let error = Patterns::new([pattern].iter(), "/home".as_ref()).err().unwrap();
            assert!(error.to_string().contains(wanted), "{error}");
        }
    }

    #[test]
    fn a_backslash_in_home_is_no_escape() {
        let patterns = Patterns::new([PathPattern("~/*.pem".into())].iter(), r"/home/corp\me".as_ref()).unwrap();
        assert!(patterns.covers(r"/home/corp\me/key.pem".as_ref(), None));
    }

    proptest! {
        #![proptest_config(relay_testing::seeded(200))]

        #[test]
        fn a_plain_path_covers_its_contents_and_no_neighbour(name in "[a-c 中+()$]{1,6}", more in "[a-c-]{1,3}") {
            let (folder, inside, beside) = (format!("/none/{name}"), format!("/none/{name}/{more}"), format!("/none/{name}{more}"));
            prop_assert!(covers(&folder, &inside) && !covers(&folder, &beside));
        }
    }
}
