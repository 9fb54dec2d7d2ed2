//! The tool results of a request that is going out, with references in place of what they repeat.
//!
//! Only that request changes. The host stores the whole, and read before edit has already counted it as seen.

use compress::{Call, ToolResult};
use sys::Result;

use super::{host_text, saved};
use crate::model::caller::Caller;
use crate::model::host_names::Major;
use crate::session::Session;

/// A tool's result, as the host is about to send it.
pub struct SentResult {
    pub tool: String,
    /// The call's command, pattern or path.
    pub subject: String,
    pub output: String,
    /// What the host adds apart from the output, such as the exit status.
    pub remark: String,
    /// The call was refused, or the tool threw.
    pub is_error: bool,
    /// Calls that the model made together have the same one.
    pub step: u32,
}

impl SentResult {
    fn for_engine(&self, major: Major) -> ToolResult<'_> {
        let call = match major.core_tool(&self.tool) {
            _ if self.is_error => Call::Other,
            "bash" => Call::Shell(&self.subject),
            "read" => Call::Read(&self.subject),
            "grep" => Call::Grep(&self.subject),
            _ => Call::Other,
        };
        let ended_badly = || [&self.output, &self.remark].iter().any(|text| host_text::tells_of_failure(text));
        let has_failed = self.is_error || matches!(call, Call::Shell(_)) && ended_badly();
        ToolResult { call, output: &self.output, has_failed, step: self.step }
    }
}

/// For each result, the text to send if that differs.
pub fn without_repeats(caller: &Caller, results: &[SentResult]) -> Result<Vec<Option<String>>> {
    let session = Session::of(caller)?;
    let config = &session.context.config;
    if !(config.general.enabled && config.output.is_on() && config.output.references) {
        return Ok(vec![None; results.len()]);
    }
    let results: Vec<_> = results.iter().map(|result| result.for_engine(caller.major)).collect();
    let texts = compress::without_repeats(&results, &config.output.verbatim);
    let mut tally = saved::Tally::default();
    for (result, text) in results.iter().zip(&texts) {
        tally.outputs += usize::from(text.is_some());
        tally.before += result.output.len() as u64;
        tally.after += text.as_deref().unwrap_or(result.output).len() as u64;
    }
    saved::record_request(&session, &tally);
    Ok(texts)
}
