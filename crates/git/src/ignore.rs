//! Which files git ignores. libgit2 gets `!` rules wrong across files, so it is never asked.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::Repository;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

use sys::{Env, Result, files, paths};

use crate::settings::Settings;
use crate::{Git, tree};

/// These change git's config in ways that libgit2 does not follow.
const CONFIG_VARIABLES: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"];

/// The lines of one file in the syntax of `.gitignore`.
#[derive(Default)]
pub struct Rules(Vec<Pattern>);

impl Rules {
    pub fn parse(text: &[u8]) -> Self {
        Self(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect())
    }

    /// A file that cannot be read may hold a `!` rule for anything, and what is ignored may get deleted.
    fn read(file: &Path) -> Self {
        Self::parse(&files::read(file).unwrap_or_else(|_| file.is_file().then(|| b"!*".into())).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the last line that matches this very path says.
    fn verdict(&self, path: &[u8], is_folder: bool, case: Case) -> Option<bool> {
        let (name_at, mode) = (path.rfind_byte(b'/').map(|slash| slash + 1), wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
        let matches =
            |line: &&Pattern| line.matches_repo_relative_path(path.into(), name_at, Some(is_folder), case, mode);
        self.0.iter().rfind(matches).map(|line| !line.is_negative())
    }

    /// For a list of wanted files, in which a `!` line also holds inside a listed folder.
    pub fn lists(&self, path: &[u8], is_folder: bool) -> bool {
        let of_parents = || tree::parents(path).rev().find_map(|parent| self.verdict(parent, true, Case::Sensitive));
        self.verdict(path, is_folder, Case::Sensitive).or_else(of_parents).unwrap_or(false)
    }
}

/// The rules of one checkout. Each `.gitignore` is read once, when it is first needed.
pub struct Ignores {
    root: PathBuf,
    case: Case,
    /// `info/exclude`, then `core.excludesFile`.
    outer: [Rules; 2],
    /// `None` for a folder that is ignored, which settles it for all below.
    folders: RefCell<HashMap<BString, Option<Rules>>>,
}

impl Ignores {
    /// For the repository's files at `root`.
    pub fn of(env: &Env, repository: &Repository, root: &Path) -> Result<Self> {
        let (excludes, ignores_case) = if CONFIG_VARIABLES.iter().any(|name| env.get(name).is_some()) {
            let settings = Settings::of(&Git::on_git_dir(env, repository.path(), None))?;
            (settings.get("core.excludesfile").map(<[u8]>::to_vec), settings.flag("core.ignorecase"))
        } else {
            let config = repository.config()?;
            let excludes = config.get_entry("core.excludesfile").ok().filter(|entry| entry.has_value());
            (excludes.map(|entry| entry.value_bytes().to_vec()), config.get_bool("core.ignorecase").ok())
        };
        let home = env.home().unwrap_or_default();
        let users = match excludes {
            Some(file) => paths::absolute(paths::from_bytes(&file), root, &home),
            None => env.path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git/ignore"),
        };
        Ok(Self {
            root: root.into(),
            case: if ignores_case == Some(true) { Case::Fold } else { Case::Sensitive },
            outer: [repository.commondir().join("info/exclude"), users].map(|file| Rules::read(&file)),
            folders: RefCell::default(),
        })
    }

    /// As `git check-ignore --no-index` answers: whether the file is tracked plays no part.
    pub fn is_ignored(&self, path: &[u8], is_folder: bool) -> bool {
        let mut folders = self.folders.borrow_mut();
        for folder in [b"".as_bstr()].into_iter().chain(tree::parents(path)) {
            if !folders.contains_key(folder) {
                let is_ignored = !folder.is_empty() && self.verdict(&folders, folder, true);
                let file = self.root.join(paths::from_bytes(folder)).join(".gitignore");
                // git follows no link here.
                let rules = || if file.is_symlink() { Rules::default() } else { Rules::read(&file) };
                folders.insert(folder.into(), (!is_ignored).then(rules));
            }
            if folders[folder].is_none() {
                return true;
            }
        }
        self.verdict(&folders, path, is_folder)
    }

    /// The innermost file with a matching line decides.
    fn verdict(&self, folders: &HashMap<BString, Option<Rules>>, path: &[u8], is_folder: bool) -> bool {
        let inner = tree::parents(path).rev().map(|folder| (folder, &path[folder.len() + 1..]));
        let in_folders = inner.chain([(b"".as_bstr(), path)]);
        let in_folders = in_folders.filter_map(|(folder, rest)| Some((folders.get(folder)?.as_ref()?, rest)));
        let mut all = in_folders.chain(self.outer.iter().map(|rules| (rules, path)));
        all.find_map(|(rules, rest)| rules.verdict(rest, is_folder, self.case)).unwrap_or(false)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use relay_testing::Repo;

    const FOLDERS: [&str; 6] = ["a", "a/b", "a/b/build", "a/build", "build", "中 x"];
    const NAMES: [&str; 6] = ["f", "F.log", "x.log", "keep.log", "#c", "!d "];
    const RULE_FILES: [&str; 6] =
        [".gitignore", "a/.gitignore", "a/b/.gitignore", "build/.gitignore", ".git/info/exclude", ".git/global"];
    const PARTS: &str =
        r"a|b|build|f|\*|\*\*|\*\.log|keep\.log|\?|\[a-f\]|\[!x\]\.log|中 x|\\#c|\\!d\\ |b\*d|\{a,b\}|BUILD";

    fn rules() -> impl Strategy<Value = String> {
        let line = format!("!?/?({PARTS})(/({PARTS})){{0,2}}/?( |\r)?\n");
        prop::string::string_regex(&format!("\u{feff}?({line}|!?({PARTS})/?\n){{0,4}}")).unwrap()
    }

    proptest! {
        #![proptest_config(relay_testing::seeded(250))]

        #[test]
        fn every_path_is_ignored_as_git_says(texts in prop::collection::vec(rules(), RULE_FILES.len()), fold in any::<bool>()) {
            let repo = Repo::init();
            let in_folders = FOLDERS.iter().flat_map(|folder| NAMES.map(|name| format!("{folder}/{name}")));
            let names: Vec<_> = in_folders.chain(NAMES.map(String::from)).collect();
            names.iter().for_each(|name| files::write(&repo.path(name), "").unwrap());
            RULE_FILES.iter().zip(&texts).for_each(|(file, text)| files::write(&repo.path(file), text).unwrap());
            repo.sh(&format!("git config core.excludesFile .git/global; git config core.ignoreCase {fold}"));

            let all: Vec<_> = names.iter().map(String::as_str).chain(FOLDERS).collect();
            let check = Git::at(&sys::Env::Process, &repo.root).run(["check-ignore", "--no-index", "-z", "--stdin"]);
            let gits = check.input(all.join("\0")).run().unwrap().stdout;
            let ignores = Ignores::of(&sys::Env::Process, &crate::open(&repo.root).unwrap(), &repo.root).unwrap();
            let ours = all.iter().filter(|path| ignores.is_ignored(path.as_bytes(), FOLDERS.contains(path)));
            prop_assert_eq!(ours.map(|path| format!("{path}\0")).collect::<String>(), gits.to_str_lossy());
        }
    }

    #[test]
    fn a_list_can_take_something_out_of_a_listed_folder() {
        let rules = Rules::parse(b"\xef\xbb\xbf.env*\r\n!.env.production\r\nmodules/\r\n!modules/.cache\r\n");
        let cases = [
            ("a/.env", true),
            (".env.production", false),
            ("modules/x/y", true),
            ("modules/.cache/y", false),
            ("x", false),
        ];
        assert_eq!(cases.map(|(path, _)| (path, rules.lists(path.as_bytes(), false))), cases);
    }
}
