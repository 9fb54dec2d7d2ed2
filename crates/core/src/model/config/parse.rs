//! Reads the config file, or says exactly where it is wrong.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sys::{Error, ErrorKind, Result, files, paths, text};

use super::Config;

const LARGEST_FILE: u64 = 4 << 20;
const TABLES: [&str; 11] = [
    "[general]",
    "[paths]",
    "[projects]",
    "[[projects.items]]",
    "[worktree]",
    "[inject]",
    "[guard]",
    "[permissions]",
    "[list]",
    "[messages]",
    "[output]",
];

/// A missing file gives the defaults.
pub(crate) fn load(file: &Path, home: &Path) -> Result<Config> {
    let unusable = |cause: String| Error::new(ErrorKind::Config, format!("{}: {cause}", file.display()));
    if file.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Err(unusable(format!("it is larger than the limit of {} MiB", LARGEST_FILE >> 20)));
    }
    let text = files::optional(std::fs::read_to_string(file)).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => unusable("it is not UTF-8 text. Save it again as UTF-8".into()),
        _ => unusable(error.to_string()),
    })?;
    // The defaults would quietly drop the user's `deny_paths`.
    if let (None, Ok(target)) = (&text, file.read_link()) {
        return Err(unusable(format!("it is a link to {}, which does not exist", target.display())));
    }
    let config = parse(&text.unwrap_or_default()).map_err(unusable)?.anchored(home);
    config.check_folders().map_err(unusable)?;
    Ok(config)
}

fn parse(text: &str) -> std::result::Result<Config, String> {
    // TOML keeps a carriage return inside a multi-line string, where it would spoil a command.
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let config: Config = toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        located(text, offset, &(with_suggestion(error.message().trim()) + pasting_hint(text, offset)))
    })?;
    // Taken literally it would name an empty folder, and leave the real one unprotected.
    if let Some(folder) = config.folders().filter_map(|folder| folder.to_str()).find(|folder| folder.starts_with('$')) {
        let cause = format!("variables are not expanded in {folder:?}. Write the path out, with ~ for HOME");
        let quoted = ['"', '\''].into_iter().find_map(|quote| text.find(&format!("{quote}{folder}{quote}")));
        return Err(located(text, quoted.unwrap_or(0), &cause));
    }
    let mut seen = HashSet::new();
    match config.projects.items.iter().find(|item| !seen.insert(&item.id.get_ref().0)) {
        Some(item) => Err(located(text, item.id.span().start, "another project has this id. Rename one of them")),
        None => Ok(config),
    }
}

/// Names the line's key but not its value, which may be a command with a secret in it.
fn located(text: &str, offset: usize, cause: &str) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count();
    let key = text.lines().nth(line).and_then(|line| line.split_once('=')).map(|(key, _)| key.trim());
    let key = key.filter(|key| key.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) && !cause.contains(key));
    format!("line {}{}: {cause}", line + 1, key.map(|key| format!(" ({key})")).unwrap_or_default())
}

/// Text from a web page or a chat has characters that look right and are not.
fn pasting_hint(text: &str, offset: usize) -> &'static str {
    let line = text.lines().nth(text[..text.floor_char_boundary(offset)].matches('\n').count()).unwrap_or_default();
    let mut outside_quotes = line.split('"').step_by(2).flat_map(str::chars).take_while(|c| *c != '#');
    match outside_quotes.find(|c| "“”‘’".contains(*c) || c.is_whitespace() && !c.is_ascii()) {
        Some(space) if space.is_whitespace() => "; the line has a no-break or wide space, so type a plain one",
        Some(_) => "; the line has curly quotes, so type straight ones",
        None => "",
    }
}

/// serde lists the valid names in backticks, after the wrong one.
fn with_suggestion(message: &str) -> String {
    let Some((wrong, valid)) = message.split_once("`, expected") else { return message.into() };
    let Some((kind @ ("unknown field " | "unknown variant "), wrong)) = wrong.split_once('`') else {
        return message.into();
    };
    let valid: Vec<_> = valid.split('`').skip(1).step_by(2).collect();
    let nearest = text::nearest(wrong, valid.iter().copied()).unwrap_or_default();
    let kind = if kind == "unknown field " { "key" } else { "value" };
    let advice = match tables_with(wrong) {
        tables if kind == "key" && !tables.is_empty() => format!("it belongs under {}", tables.join(" or ")),
        _ => format!("the nearest valid {kind} is `{nearest}`"),
    };
    format!("unknown {kind} `{wrong}`; {advice} (valid here: {})", valid.join(", "))
}

/// The headers under which `key` is valid.
fn tables_with(key: &str) -> Vec<&'static str> {
    let is_known = |header: &&str| {
        let error = toml::from_str::<Config>(&format!("{header}\n{key:?} = 0")).err();
        error.is_none_or(|error| !error.message().starts_with("unknown field"))
    };
    let is_bare = key.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    TABLES.into_iter().filter(|_| is_bare).filter(is_known).collect()
}

impl Config {
    /// Fills in the default folders and makes every path absolute.
    pub(crate) fn anchored(mut self, home: &Path) -> Self {
        let anchor = |path: &mut PathBuf, default: &Path| {
            *path = paths::absolute(if path.as_os_str().is_empty() { default } else { &*path }, home, home);
        };
        anchor(&mut self.general.home, home);
        anchor(&mut self.paths.workspace_root, "workspace".as_ref());
        anchor(&mut self.paths.worktree_root, ".opencode/worktrees".as_ref());
        anchor(&mut self.paths.state_dir, ".opencode/state".as_ref());
        anchor(&mut self.general.log_file, &self.paths.state_dir.join("logs"));
        anchor(&mut self.projects.scan_dir, &self.paths.workspace_root);
        for item in &mut self.projects.items {
            anchor(&mut item.repo_path, &self.paths.workspace_root.join(&item.id.get_ref().0));
        }
        self.guard.allow_dirs.retain(|folder| !folder.as_os_str().is_empty());
        self.guard.allow_dirs.iter_mut().for_each(|folder| anchor(folder, home));
        self
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        let super::Paths { workspace_root, worktree_root, state_dir } = &self.paths;
        let single = [
            &self.general.home,
            &self.general.log_file,
            workspace_root,
            worktree_root,
            state_dir,
            &self.projects.scan_dir,
        ];
        single.into_iter().chain(self.projects.items.iter().map(|item| &item.repo_path)).chain(&self.guard.allow_dirs)
    }

    fn check_folders(&self) -> std::result::Result<(), String> {
        let super::Paths { workspace_root, worktree_root, state_dir } = &self.paths;
        if worktree_root == workspace_root {
            return Err("paths.worktree_root is the workspace, so worktrees would land in the main copies. \
                Give it a folder of its own"
                .into());
        }
        if self.general.home.starts_with(state_dir) || workspace_root.starts_with(state_dir) {
            return Err("paths.state_dir is hidden from agents, so it cannot hold HOME or the workspace. \
                Give it a folder of its own"
                .into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const EXAMPLE: &str = include_str!("../../../../../config.example.toml");

    #[test]
    fn a_mistake_is_reported_with_its_line_and_a_way_out() {
        let cases = [
            ("[guard]\ndeny_pahts = []", "line 2: unknown key `deny_pahts`; the nearest valid key is `deny_paths`"),
            ("\n[gaurd]", "line 2: unknown key `gaurd`; the nearest valid key is `guard`"),
            ("[paths]\nworkspace_root = \"$HOME/code\"", "line 2 (workspace_root): variables are not expanded"),
            ("[general]\nhome =\u{a0}\"~\"", "no-break or wide space"),
            ("[general]\nhome = “~”", "curly quotes"),
            ("keep_days = 1", "it belongs under [output]"),
            ("[guard]\nwake_mode = 1", "it belongs under [messages]"),
            ("on_switch = []", "it belongs under [[projects.items]] or [worktree]"),
            ("[guard]\ndeny_paths = [7]", "line 2 (deny_paths): invalid type"),
            ("[guard]\ndeny_paths = [\"a[\"]", "line 2 (deny_paths): error parsing glob"),
            ("[guard]\ndeny_paths = [\"$HOME/.aws\"]", "variables are not expanded"),
            ("[guard]\n\nenabled = \"yes", "line 3 (enabled)"),
            ("[worktree]\nend_of_session = \"psuh\"", "the nearest valid value is `push`"),
            ("[worktree]\non_switch = [1]", "line 2 (on_switch): expected a command"),
            ("[worktree]\nbranch_prefix = \"a b/\"", "line 2 (branch_prefix): git allows no"),
            ("[[projects.items]]\nid = \"../x\"", "line 2"),
            ("[[projects.items]]\nid = \"a\"\n[[projects.items]]\nid = \"a\"", "line 4: another project has this id"),
            ("[[projects.items]]\nid = \"a\"\nbase_branch = { cmd = \"x\" }", "line 3 (base_branch): expected a ref"),
        ];
        let wrong: Vec<_> = cases
            .iter()
            .map(|(text, wanted)| (parse(text).err().unwrap_or_default(), wanted))
            .filter(|(got, wanted)| !got.contains(**wanted))
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn the_example_shows_the_defaults() {
        let shown = |text| format!("{:#?}", parse(text).unwrap().anchored("/home".as_ref()));
        assert_eq!(shown(EXAMPLE), shown(""));
    }

    #[test]
    fn a_bom_and_crlf_change_nothing() {
        let text = "[worktree]\non_switch = '''\necho a\necho b\n'''\n";
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(parse(&saved).unwrap().worktree.on_switch.0, parse(text).unwrap().worktree.on_switch.0);
    }

    proptest! {
        #![proptest_config(relay_testing::seeded(300))]

        #[test]
        fn a_spoilt_file_parses_or_names_a_line(at in 0..EXAMPLE.len(), cut in 0..20usize, noise in "[\\[\\]\"'=.\n中a-c]{0,4}") {
            let [start, end] = [at, at + cut].map(|offset| EXAMPLE.floor_char_boundary(offset));
            if let Err(message) = parse(&format!("{}{noise}{}", &EXAMPLE[..start], &EXAMPLE[end..])) {
                prop_assert!(message.starts_with("line "), "{}", message);
            }
        }
    }
}
