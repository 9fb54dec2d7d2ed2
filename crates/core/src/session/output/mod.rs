//! What the model sees of a shell command's output. The command has already run, so nothing here can change what it does.
//!
//! Whatever goes wrong, the output is shown as it came.

pub(crate) mod host_text;
pub(crate) mod hypa;
pub(crate) mod request;
pub(crate) mod saved;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use sys::{At, Error, Result};

use super::Session;
use crate::model::caller::Caller;
use crate::model::config::output::OutputSettings;
use crate::model::host_names::Major;
use crate::model::runtime::Runtime;
use host_text::EXIT_NOTE;
use hypa::RewriteRecord;

/// A smaller gain, in percent, is not worth a text that differs from what the program printed.
const LEAST_GAIN: usize = 10;
/// Reading a larger file would hold the turn up for too long.
const LARGEST_FILE: u64 = 4 << 30;

/// A shell command that has run.
pub struct Ran {
    pub command: String,
    /// `None` if it was stopped.
    pub exit_code: Option<i32>,
    pub output: String,
    /// The host's file with all of the output, if `output` is only its tail.
    pub output_path: Option<PathBuf>,
}

pub struct Compressed {
    pub output: String,
    pub shortened: bool,
    /// The file that the shortened output names.
    pub full_output: Option<PathBuf>,
}

struct Shortened {
    text: String,
    full_output: Option<PathBuf>,
}

/// The built-in engine alone, whichever is configured. The whole is saved only for a caller.
/// What was short, or asked for, comes back byte for byte.
pub fn compress(runtime: &Runtime, caller: Option<&Caller>, ran: Ran) -> Compressed {
    let mut shortened = None;
    let mut is_log = false;
    if is_long(&ran) {
        let (session, context, defaults) =
            (caller.and_then(|caller| Session::of(caller).ok()), runtime.context(), OutputSettings::default());
        let settings = context.as_ref().map_or(&defaults, |context| &context.config.output);
        shortened = shorten(settings, session.as_ref(), &ran);
        is_log = shortened.is_none() && settings.engine_for(&ran.command).is_log(&ran.output);
    }
    match shortened {
        Some(Shortened { text, full_output }) => {
            Compressed { output: with_exit_note(&text, &ran).unwrap_or(text), shortened: true, full_output }
        }
        None => {
            let noted = with_exit_note(&ran.output, &ran).filter(|_| is_log);
            Compressed { output: noted.unwrap_or(ran.output), shortened: false, full_output: None }
        }
    }
}

/// The text for the model, if it differs. `rewrite` is given if Hypa ran the command, and has shortened it.
pub(crate) fn present(caller: &Caller, ran: &Ran, rewrite: Option<&RewriteRecord>) -> Option<String> {
    // opencode 2 states the exit status itself.
    let noted = |text: &str| with_exit_note(text, ran).filter(|_| caller.major == Major::One);
    if let Some(record) = rewrite {
        let mut output = ran.output.clone();
        if let Ok(session) = Session::of(caller) {
            count_hypas_gain(&session, &output);
            if ran.exit_code.is_none() {
                output.insert_str(0, &hypa::unfinished::output(&session, record));
            }
        }
        return Some(format!("{}\n\n{}", record.note(), noted(&output).unwrap_or(output)));
    }
    if !is_long(ran) && ran.exit_code.unwrap_or(0) == 0 {
        return None;
    }
    let is_on = |session: &Session| session.context.config.general.enabled && session.context.config.output.is_on();
    let session = Session::of(caller).ok().filter(is_on)?;
    let shortened = is_long(ran).then(|| shorten(&session.context.config.output, Some(&session), ran)).flatten();
    let text = shortened.map(|shortened| shortened.text);
    noted(text.as_ref().unwrap_or(&ran.output)).or(text)
}

fn is_long(ran: &Ran) -> bool {
    ran.output.len() >= compress::SHORTEST || ran.output_path.is_some()
}

fn with_exit_note(text: &str, ran: &Ran) -> Option<String> {
    let code = ran.exit_code.filter(|code| *code != 0)?;
    let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    Some(format!("{text}{separator}{EXIT_NOTE}{code}]"))
}

/// Hypa ends with `[hypa: 1800→731 tok, …]` when it has saved something.
fn count_hypas_gain(session: &Session, output: &str) {
    const BYTES_PER_TOKEN: usize = 4;
    let tokens = output.rsplit_once("[hypa: ").and_then(|(_, rest)| rest.split_once(" tok")?.0.split_once('→'));
    if let Some((Ok(before), Ok(after))) = tokens.map(|(before, after)| (before.parse::<u32>(), after.parse::<u32>())) {
        saved::count(session, before as usize * BYTES_PER_TOKEN, after as usize * BYTES_PER_TOKEN);
    }
}

fn shorten(settings: &OutputSettings, session: Option<&Session>, ran: &Ran) -> Option<Shortened> {
    let (output, remarks) = host_text::split_remark(&ran.output, ran.exit_code);
    let attempt = catch_unwind(AssertUnwindSafe(|| match &ran.output_path {
        Some(whole) => from_file(settings, ran, output, whole),
        None => from_text(settings, session, ran, output),
    }));
    let found = attempt.ok()?.inspect_err(|error| tracing::warn!(%error, "output not shortened")).ok()??;
    if let Some(session) = session {
        saved::count(session, output.len(), found.text.len());
    }
    Some(Shortened { text: found.text + remarks, ..found })
}

fn from_text(
    settings: &OutputSettings,
    session: Option<&Session>,
    ran: &Ran,
    output: &str,
) -> Result<Option<Shortened>> {
    let Some(body) = settings.engine_for(&ran.command).shorten(output) else { return Ok(None) };
    // Without colours, or in another layout, it still says all.
    let has_omissions = compress::has_omissions(&body);
    let full_output = session.filter(|_| has_omissions).map(|session| saved::file_for(session, output));
    // A line's end is a token of its own.
    let cost = |text: &str| text.len() + 3 * text.bytes().filter(|byte| *byte == b'\n').count();
    let is_worthwhile = cost(&body) * 100 <= cost(output) * (100 - LEAST_GAIN);
    let text = if has_omissions { body + &footer(full_output.as_deref()) } else { body };
    if !is_worthwhile || text.len() >= output.len() {
        return Ok(None);
    }
    if let Some((session, file)) = session.zip(full_output.as_ref()) {
        saved::save(session, file, output)?;
    }
    Ok(Some(Shortened { text, full_output }))
}

/// The result takes no more room than the `tail` that the host would have shown.
fn from_file(settings: &OutputSettings, ran: &Ran, tail: &str, whole: &Path) -> Result<Option<Shortened>> {
    // Opening a pipe would block.
    if !whole.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE) {
        return Err(Error::input(format!("{} is not a file of at most {} GiB", whole.display(), LARGEST_FILE >> 30)));
    }
    let footer = footer(Some(whole));
    let Some(room) = tail.len().checked_sub(footer.len()).filter(|room| *room >= compress::SHORTEST) else {
        return Ok(None);
    };
    let failed = ran.exit_code != Some(0);
    let body = settings
        .engine_for(&ran.command)
        .shorten_file(File::open(whole).at(whole)?, tail.len(), room, failed)
        .at(whole)?;
    Ok(body.map(|body| Shortened { text: body + &footer, full_output: Some(whole.into()) }))
}

fn footer(full_output: Option<&Path>) -> String {
    match full_output {
        Some(file) => {
            format!("[shortened; all of it is in {} ; end a command with `# raw` to skip this]", file.display())
        }
        None => "[shortened; `# raw` shows all]".into(),
    }
}
