//! All that the core takes from its process and keeps between calls. The addon, the command and each test make one.

use std::sync::Arc;

use parking_lot::Mutex;

use sys::{Clock, Env, Error, ErrorKind, Memory, Result};

use super::context::Context;

/// Clones share their memory.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) env: Env,
    pub(crate) clock: Clock,
    pub(crate) memory: Memory,
    latest: Arc<Mutex<Option<Arc<Context>>>>,
}

impl Runtime {
    pub fn of_process() -> Self {
        Self::new(Env::Process, Clock::default())
    }

    pub(crate) fn new(env: Env, clock: Clock) -> Self {
        Self { env, clock, memory: Memory::default(), latest: Arc::default() }
    }

    /// The config is loaded once, and again whenever its files change.
    pub(crate) fn context(&self) -> Result<Arc<Context>> {
        let latest = self.latest.lock().clone();
        latest.filter(|context| context.is_current()).map_or_else(|| self.fresh_context(), Ok)
    }

    /// For the start of a turn.
    pub(crate) fn recent_context(&self) -> Result<Arc<Context>> {
        let context = self.context()?;
        if context.loaded.elapsed().as_secs() < 1 { Ok(context) } else { self.fresh_context() }
    }

    /// Also sees what no config file shows: a folder that became a repository, a link that was moved.
    pub(crate) fn fresh_context(&self) -> Result<Arc<Context>> {
        let context = Context::load(self).map_err(|error| {
            tracing::error!(%error, "config not loaded");
            let cause = format!("opencode-relay cannot use its settings. {error}");
            Error::new(ErrorKind::Config, cause).hint("Tools are refused until the user mends that file")
        })?;
        Ok(self.latest.lock().insert(Arc::new(context)).clone())
    }

    /// For what has to go on while the config is broken.
    pub(crate) fn context_or_defaults(&self) -> Result<Arc<Context>> {
        self.context().or_else(|_| Context::defaults(self).map(Arc::new))
    }
}
