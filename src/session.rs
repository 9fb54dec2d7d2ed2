//! Who is calling, and the start and end of their turns.

use napi::bindgen_prelude::*;
use napi_derive::napi;

use crate::boundary::{OnProgress, Result, in_background, to_js};

/// Declares a function's argument: the fields that name a session, and then its own. With `optional`, the function
/// also works without one. `session.d.ts` declares those fields, and has to list each such argument.
/// The docs are attributes, since napi copies a `///` from a macro with its quotes.
macro_rules! session_call {
    (optional $name:ident { $($fields:tt)* }) => {
        session_call!(@with [Option<String>] $name { $($fields)* });

        impl $name {
            pub fn caller(&self) -> Option<relay_core::Caller> {
                self.session_id.as_deref().map(|id| self.caller_named(id))
            }
        }
    };
    ($name:ident { $($fields:tt)* }) => {
        session_call!(@with [String] $name { $($fields)* });

        impl $name {
            pub fn caller(&self) -> relay_core::Caller {
                self.caller_named(&self.session_id)
            }
        }
    };
    (@with [$($id:tt)*] $name:ident { $($fields:tt)* }) => {
        #[napi(object, object_to_js = false)]
        pub struct $name {
            #[napi(skip_typescript)]
            pub session_id: $($id)*,
            #[napi(skip_typescript)]
            pub root_session_id: Option<String>,
            #[napi(skip_typescript)]
            pub directory: Option<String>,
            #[napi(skip_typescript)]
            pub shell: Option<String>,
            #[napi(skip_typescript)]
            pub major: Option<u32>,
            $($fields)*
        }

        impl $name {
            fn caller_named(&self, session_id: &str) -> relay_core::Caller {
                relay_core::Caller {
                    runtime: $crate::boundary::RUNTIME.clone(),
                    session_id: session_id.into(),
                    root_session_id: self.root_session_id.clone(),
                    directory: self.directory.as_ref().map(Into::into),
                    shell: self.shell.as_ref().map(Into::into),
                    major: if self.major == Some(2) { relay_core::Major::Two } else { relay_core::Major::One },
                }
            }
        }
    };
}
pub(crate) use session_call;

session_call!(Session {});

#[napi(object, object_from_js = false)]
pub struct Injection {
    /// To append to the first system message. It stays the same from one request to the next, and may be empty.
    pub text: String,
}

/// What a model request is told: the projects, or the worktree with its instructions and skills.
#[napi(catch_unwind)]
pub fn inject(session: Session) -> Injection {
    Injection { text: relay_core::inject(&session.caller()) }
}

session_call!(TurnStart {
    #[doc = "The user's message, whose first words label the turn's checkpoint."]
    pub request: Option<String>,
});

/// Marks a turn as running in this process, and gets the session's worktree ready, up to date and scanned.
/// Call it again after a switch, so that the next tool call does not have to wait for the scan.
#[napi(
    catch_unwind,
    ts_args_type = "start: TurnStart, onProgress?: (line: string) => void",
    ts_return_type = "Promise<void>"
)]
pub fn begin_turn(env: &Env, start: TurnStart, on_progress: Option<OnProgress>) -> napi::Result<Object<'_>> {
    in_background(env, on_progress, move |progress| {
        relay_core::begin_turn(&start.caller(), &start.request.unwrap_or_default(), progress)
    })
}

/// What the agent has not been told yet, such as a push that failed. Each note is given once.
#[napi(catch_unwind)]
pub fn take_notes(session: Session) -> Result<Option<String>> {
    relay_core::take_notes(&session.caller()).map_err(to_js)
}

/// Brings the running turn's commits so far into the main repository. It costs nothing if there are none.
#[napi(catch_unwind, ts_return_type = "Promise<void>")]
pub fn publish_commits(env: &Env, session: Session) -> napi::Result<Object<'_>> {
    in_background(env, None, move |_| relay_core::publish_commits(&session.caller()))
}

/// Takes the turn's checkpoint, brings its commits into the main repository, and marks the turn as over.
#[napi(catch_unwind, ts_return_type = "Promise<void>")]
pub fn end_turn(env: &Env, session: Session) -> napi::Result<Object<'_>> {
    in_background(env, None, move |_| relay_core::end_turn(&session.caller()))
}

/// Ends a running turn and applies `end_of_session`. Call it before the process exits.
#[napi(catch_unwind, ts_return_type = "Promise<void>")]
pub fn end_session(env: &Env, session: Session) -> napi::Result<Object<'_>> {
    in_background(env, None, move |_| relay_core::end_session(&session.caller()))
}

/// `endSession` for a process that is exiting. It blocks, and reports nothing: the next process finishes what failed.
#[napi(catch_unwind)]
pub fn end_session_at_exit(session: Session) {
    _ = relay_core::end_session(&session.caller());
}

/// Drops the records of a session that the user deleted. Its worktrees stay.
#[napi(catch_unwind, ts_return_type = "Promise<void>")]
pub fn forget_session(env: &Env, session: Session) -> napi::Result<Object<'_>> {
    in_background(env, None, move |_| relay_core::forget_session(&session.caller()))
}

/// Tells the plugin that the conversation was shortened, so nested instructions are shown again.
#[napi(catch_unwind)]
pub fn session_compacted(session: Session) -> Result<()> {
    relay_core::session_compacted(&session.caller()).map_err(to_js)
}
