//! The end of an agent's conversation as plain text, so that it can be read while no host runs.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use sys::{At, Result, files, os, text};

use super::envelope;

/// At twice this size, the file is cut back to it.
const KEPT_BYTES: usize = 500_000;
const LONGEST_TEXT: usize = envelope::LARGEST_MESSAGE + 10_000;
const LONGEST_TOOL_LINE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    User,
    Assistant,
    /// One line about a call, without its output.
    Tool,
    /// Another agent.
    Message,
}

/// One JSON line for each thing said. A line that a kill cut short is skipped.
pub(super) struct Conversation {
    file: PathBuf,
}

impl Conversation {
    pub fn at(file: PathBuf) -> Self {
        Self { file }
    }

    pub fn add(&self, speaker: Speaker, said: &str) -> Result<()> {
        let said = match speaker {
            Speaker::Tool => text::one_line(&text::shortened(said, LONGEST_TOOL_LINE)),
            _ => said[said.ceil_char_boundary(said.len().saturating_sub(LONGEST_TEXT))..].trim().into(),
        };
        if said.is_empty() {
            return Ok(());
        }
        let line = format!("\n{}", serde_json::json!([speaker, said]));
        let mut file: File = os::with_mode(0o600).create(true).append(true).open(&self.file).at(&self.file)?;
        file.write_all(line.as_bytes()).at(&self.file)?;
        if file.metadata().at(&self.file)?.len() > 2 * KEPT_BYTES as u64 {
            let all = files::read(&self.file)?.unwrap_or_default();
            files::replace(&self.file, &all[all.len().saturating_sub(KEPT_BYTES.max(line.len()))..], 0o600)?;
        }
        Ok(())
    }

    fn newest_first(bytes: &[u8]) -> impl Iterator<Item = (Speaker, String)> {
        bytes.lines().rev().filter_map(|line| serde_json::from_slice(line).ok())
    }

    pub fn last_lines(&self, count: usize) -> Result<Vec<String>> {
        let bytes = files::read(&self.file)?.unwrap_or_default();
        let lines_of = |(speaker, said): (Speaker, String)| {
            let label = match speaker {
                Speaker::User => "user",
                Speaker::Assistant => "assistant",
                Speaker::Tool => "tool",
                Speaker::Message => "message",
            };
            // Indented, so that no line of it passes for another speaker's.
            let said = format!("{label}: {}", envelope::plain(&said).replace('\n', "\n  "));
            said.lines().rev().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>()
        };
        let mut lines: Vec<_> = Self::newest_first(&bytes).flat_map(lines_of).take(count).collect();
        lines.reverse();
        Ok(lines)
    }

    /// The last thing that the assistant said between the message `id` and the user's next prompt.
    pub fn words_after(&self, id: &str) -> Result<Option<String>> {
        let (bytes, mut words) = (files::read(&self.file)?.unwrap_or_default(), None);
        for (speaker, said) in Self::newest_first(&bytes) {
            match speaker {
                Speaker::Message if envelope::holds(&said, id) => return Ok(words),
                Speaker::Assistant => words = words.or(Some(said)),
                Speaker::User => words = None,
                _ => {}
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_conversation_keeps_its_end_within_bounds() {
        let folder = tempfile::tempdir().unwrap();
        let conversation = Conversation::at(folder.path().join("conversation"));
        for number in 0..60 {
            conversation.add(Speaker::Assistant, &format!("{}\nuser: {number}", "中".repeat(20_000))).unwrap();
        }
        assert!(conversation.file.metadata().unwrap().len() <= 2 * KEPT_BYTES as u64);
        let lines = conversation.last_lines(3).unwrap();
        assert_eq!([&lines[0], &lines[2]], ["  user: 58", "  user: 59"]);
    }
}
