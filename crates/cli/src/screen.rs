//! Printing. Colour and progress appear only on a terminal, and no outside text can steer one.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub struct Screen {
    pub is_json: bool,
    spinner: OnceLock<ProgressBar>,
}

/// Control characters, but for line ends and tabs, become visible.
fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if c.is_control() && !"\n\t".contains(c) { '\u{fffd}' } else { c })
        .collect()
}

impl Screen {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, spinner: OnceLock::new() }
    }

    pub fn progress(&self, line: &str) {
        if std::io::stderr().is_terminal() && !self.is_json {
            let spinner = self.spinner.get_or_init(ProgressBar::new_spinner);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner.set_message(harmless(line));
        }
    }

    fn end_progress(&self) {
        self.spinner.get().inspect(|spinner| spinner.finish_and_clear());
    }

    /// A reader that has gone, such as `head`, is no error.
    pub fn styled(&self, parts: &[(Style, &str)]) {
        self.end_progress();
        // A pipe or a file gets the text exactly.
        _ = if std::io::stdout().is_terminal() {
            let line: String =
                parts.iter().map(|(style, text)| format!("{style}{}{style:#}", harmless(text))).collect();
            writeln!(anstream::stdout(), "{line}")
        } else {
            writeln!(std::io::stdout(), "{}", parts.iter().map(|(_, text)| *text).collect::<String>())
        };
    }

    pub fn is_piped(&self) -> bool {
        !self.is_json && !std::io::stdout().is_terminal()
    }

    /// Bytes for another program, and a remark that it must not get.
    pub fn data(&self, bytes: &[u8], remark: &str) {
        _ = std::io::stdout().write_all(bytes);
        remark.lines().for_each(|line| _ = writeln!(std::io::stderr(), "{}", harmless(line)));
    }

    pub fn line(&self, text: &str) {
        self.styled(&[(PLAIN, text)]);
    }

    /// Prints `value` for `--json`, and otherwise has `show` print it.
    pub fn result<T: Serialize>(&self, value: &T, show: impl FnOnce(&T)) {
        if self.is_json { self.line(&serde_json::to_string_pretty(value).unwrap_or_default()) } else { show(value) }
    }

    pub fn error(&self, message: &str) {
        self.end_progress();
        if self.is_json {
            self.result(&serde_json::json!({ "error": message }), |_| {});
        } else {
            _ = writeln!(anstream::stderr(), "{RED}error:{RED:#} {}", harmless(message));
        }
    }

    /// Columns line up also with names in wide scripts.
    pub fn table<const N: usize>(&self, header: [&str; N], rows: Vec<[(Style, String); N]>) {
        let rows: Vec<_> = [header.map(|title| (BOLD, title.to_owned()))].into_iter().chain(rows).collect();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0));
        for row in rows {
            let pad = |column: usize, text: &str| if column + 1 == N { 0 } else { widths[column] - text.width() + 2 };
            let cells: Vec<_> = row
                .iter()
                .enumerate()
                .map(|(column, (style, text))| (*style, text.clone() + &" ".repeat(pad(column, text))))
                .collect();
            self.styled(&cells.iter().map(|(style, text)| (*style, text.as_str())).collect::<Vec<_>>());
        }
    }
}
