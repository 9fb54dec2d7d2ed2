//! Tells from the text of opencode's screen what a key press would do. What is not recognised is unsafe.
//!
//! ```text
//!   ┃
//!   ┃  the draft
//!   ┃
//!   ┃  Build · model
//!   ╹▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀
//!    esc interrupt       tab agents  ctrl+p commands
//! ```

const BAR: char = '┃';
/// A draft starts within this many columns of the bar. The sidebar lies further right.
const DRAFT_COLUMNS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Showing {
    EmptyPrompt,
    Draft,
    ShellMode,
    Dialog,
    CopyMode,
}

impl Showing {
    pub fn obstacle(self) -> &'static str {
        match self {
            Self::EmptyPrompt => "did not show the text",
            Self::Draft => "has unsent text in its prompt",
            Self::ShellMode => "is in shell mode, where text runs as a command",
            Self::Dialog => "shows a dialog or a question instead of its prompt",
            Self::CopyMode => "is in tmux's copy mode",
        }
    }
}

struct Layout<'a> {
    above: Vec<&'a str>,
    /// The rows of the lowest box, from its bar on.
    rows: Vec<&'a str>,
    below: Vec<&'a str>,
}

fn layout(screen: &str) -> Layout<'_> {
    let mut above: Vec<_> = screen.lines().map(str::trim).collect();
    let mut below = above.split_off(above.iter().rposition(|line| line.starts_with(BAR)).map_or(0, |last| last + 1));
    let rows = above.split_off(above.iter().rposition(|line| !line.starts_with(BAR)).map_or(0, |last| last + 1));
    below.retain(|line| !line.is_empty());
    Layout { above, rows: rows.iter().map(|row| &row[BAR.len_utf8()..]).collect(), below }
}

fn has_word(lines: &[&str], word: &str) -> bool {
    lines.iter().any(|line| line.split_whitespace().any(|each| each == word))
}

pub(super) fn showing(screen: &str) -> Showing {
    let Layout { above, rows, below } = layout(screen);
    let Some((mode, input)) = rows.split_last() else { return Showing::Dialog };
    if mode.split_whitespace().next() == Some("Shell") || below.iter().any(|line| line.contains("exit shell mode")) {
        return Showing::ShellMode;
    }
    // A dialog floats over the middle and may leave the prompt in view. Its first line ends in "esc".
    let has_dialog = above.iter().any(|line| line.split("  ").skip(1).any(|cell| cell.trim() == "esc"));
    // A theme with no background draws no lower edge.
    let is_prompt = below.first().is_some_and(|edge| edge.starts_with("╹▀")) || has_word(&below, "commands");
    if has_dialog || !is_prompt || input.is_empty() || mode.trim().is_empty() {
        return Showing::Dialog;
    }
    let is_blank = |row: &&str| {
        row.chars().take(DRAFT_COLUMNS).all(char::is_whitespace) || row.trim_start().starts_with("Ask anything")
    };
    if input.iter().all(is_blank) { Showing::EmptyPrompt } else { Showing::Draft }
}

pub(super) fn is_at_work(screen: &str) -> bool {
    has_word(&layout(screen).below, "interrupt")
}

/// Where no process can be checked. A shell's prompt would come after whatever opencode, or `cat`, left on the screen.
pub(super) fn ends_like_opencode(screen: &str) -> bool {
    let Layout { rows, below, .. } = layout(screen);
    let is_version =
        |word: &str| word.split('.').count() == 3 && word.split('.').all(|part| part.parse::<u32>().is_ok());
    let Some(last) = below.last() else { return has_word(&rows, "enter") && rows.len() > 3 };
    let words: Vec<_> = last.split_whitespace().collect();
    match words[..] {
        [.., "OpenCode", version] if is_version(version) => true,
        [.., "shell", "mode"] => !rows.is_empty(),
        [.., word] => !rows.is_empty() && (word == "commands" || is_version(word)),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOOTER: &str = "  ╹▀▀▀▀▀▀▀▀▀▀▀▀\n   ~/app      tab agents  ctrl+p commands\n\n";

    fn prompt(draft: &str) -> String {
        format!("  ┃\n  ┃  earlier\n  ┃\n\n     answer\n\n  ┃\n  ┃  {draft}\n  ┃\n  ┃  Build · model\n{FOOTER}")
    }

    #[test]
    fn only_an_empty_prompt_takes_text() {
        let permission = "  ┃\n  ┃  △ Permission required\n  ┃\n  ┃   Allow once   Reject    enter confirm\n  ┃\n";
        let cases = [
            (prompt(""), Showing::EmptyPrompt, true),
            (prompt("Ask anything… \"Fix a TODO\"") + "  ~      1.19.5", Showing::EmptyPrompt, true),
            (prompt(&format!("{}sidebar", " ".repeat(80))), Showing::EmptyPrompt, true),
            (prompt("").replace("╹▀▀▀▀▀▀▀▀▀▀▀▀", ""), Showing::EmptyPrompt, true),
            (prompt("half a thought"), Showing::Draft, true),
            (prompt("").replace("Build · model", "Shell"), Showing::ShellMode, true),
            (prompt("").replace("answer", "Commands        esc      sidebar"), Showing::Dialog, true),
            (permission.into(), Showing::Dialog, true),
            (prompt("") + "me@mac ~ % ", Showing::EmptyPrompt, false),
            ("$ echo OpenCode\nOpenCode\n$ ".into(), Showing::Dialog, false),
            ("~/OpenCode 1.2.3 $".into(), Showing::Dialog, false),
            ("┃ ~/app\n┃ $".into(), Showing::Dialog, false),
            (String::new(), Showing::Dialog, false),
        ];
        let is_right = |(screen, wanted, is_opencode): &&(String, Showing, bool)| {
            showing(screen) == *wanted && ends_like_opencode(screen) == *is_opencode
        };
        let wrong: Vec<_> = cases.iter().filter(|case| !is_right(case)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
