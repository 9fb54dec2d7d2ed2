//! Writes `tracing` events as logfmt, to one file for each UTC day. A failure to log is silent:
//! the host's stdout and stderr are not ours.

use std::fmt::{Debug, Write as _};
use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Once;

use parking_lot::Mutex;
use time::{Date, OffsetDateTime};
use tracing::field::{Field, Visit};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use sys::{files, text};

const LONGEST_VALUE: usize = 2000;

struct Destination {
    folder: PathBuf,
    level: Level,
    today: Option<(Date, File)>,
}

/// A process has one `tracing` subscriber and one panic hook, and neither can be handed a context.
static DESTINATION: Mutex<Option<Destination>> = Mutex::new(None);

pub(crate) fn direct_to(folder: &Path, level: Level) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| _ = tracing::subscriber::set_global_default(Logfmt));
    *DESTINATION.lock() = Some(Destination { folder: folder.into(), level, today: None });
}

/// Replaces the default panic hook, which would write over the host's screen.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panic")));
}

struct Logfmt;

impl Subscriber for Logfmt {
    // The level changes with the config, so no answer may be cached.
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        DESTINATION.lock().as_ref().is_some_and(|destination| *metadata.level() <= destination.level)
    }

    fn event(&self, event: &Event<'_>) {
        let now = OffsetDateTime::now_utc();
        let (hour, minute, second, milli) = now.to_hms_milli();
        let mut line = LogLine(format!(
            "ts={}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z level={} logger={}",
            now.date(),
            event.metadata().level().as_str().to_lowercase(),
            event.metadata().target().trim_start_matches("relay_core::").trim_start_matches("relay_"),
        ));
        event.record(&mut line);
        line.0.push('\n');
        if let Some(destination) = DESTINATION.lock().as_mut() {
            destination.append(now.date(), &line.0);
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl Destination {
    fn append(&mut self, date: Date, line: &str) {
        if self.today.as_ref().is_none_or(|(opened, _)| *opened != date) {
            _ = files::make_private_folder(&self.folder);
            let path = self.folder.join(format!("relay-{date}.log"));
            self.today = fs::OpenOptions::new().create(true).append(true).open(path).ok().map(|file| (date, file));
        }
        if let Some((_, file)) = &mut self.today {
            _ = file.write_all(line.as_bytes());
        }
    }
}

struct LogLine(String);

impl Visit for LogLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        let key = if field.name() == "message" { "msg" } else { field.name() };
        let value = text::without_credentials(&text::shortened(value, LONGEST_VALUE));
        let is_bare = !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "/._-:@".contains(c));
        _ = if is_bare { write!(self.0, " {key}={value}") } else { write!(self.0, " {key}={value:?}") };
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
