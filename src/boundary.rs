//! What every binding needs: errors, JSON values, and work on another thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::LazyLock;

use napi::bindgen_prelude::*;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use relay_core::{ErrorKind, Progress, Runtime};
use serde_json::Value;

/// Deeper arguments than this hold no path that a tool would use, and could overflow the stack.
const MOST_DEPTH: usize = 16;
/// libgit2 recurses on trees and deltas.
const WORKER_STACK: usize = 16 << 20;

/// Node gives a function no state of its own, so the one runtime of this process is kept here.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(Runtime::of_process);

/// The `code` of an error that a function throws. Its message names the cause and the next step.
#[napi(string_enum = "UPPER_SNAKE")]
pub enum ErrorCode {
    /// The config file cannot be used.
    Config,
    /// An argument is wrong, or the call is not open to this session.
    Input,
    /// A stored file is damaged.
    State,
    /// Someone else is using the thing. Trying later may work.
    Busy,
    Git,
    System,
}

pub type Result<T> = napi::Result<T, &'static str>;

pub fn to_js(error: relay_core::Error) -> Error<&'static str> {
    let code = match error.kind {
        ErrorKind::Config => "CONFIG",
        ErrorKind::Input => "INPUT",
        ErrorKind::State => "STATE",
        ErrorKind::Busy => "BUSY",
        ErrorKind::Git => "GIT",
        ErrorKind::System => "SYSTEM",
    };
    Error::new(code, error.to_string())
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

/// An object that a model wrote, so it may have any shape. What JSON cannot hold becomes null.
pub struct Args(pub relay_core::Args);

pub fn or_empty(args: Option<Args>) -> relay_core::Args {
    args.map(|args| args.0).unwrap_or_default()
}

impl FromNapiValue for Args {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        // SAFETY: the caller passes a live value of this environment.
        let value = unsafe { Unknown::from_napi_value(env, value) }?;
        Ok(Self(if let Value::Object(map) = to_json(value, 0)? { map } else { Default::default() }))
    }
}

fn to_json(value: Unknown, depth: usize) -> napi::Result<Value> {
    Ok(match value.get_type()? {
        ValueType::String => String::from_unknown(value)?.into(),
        ValueType::Boolean => bool::from_unknown(value)?.into(),
        ValueType::Number => f64::from_unknown(value)?.into(),
        ValueType::Object if depth < MOST_DEPTH && value.is_array()? => Vec::<Unknown>::from_unknown(value)?
            .into_iter()
            .map(|item| to_json(item, depth + 1))
            .collect::<napi::Result<_>>()?,
        ValueType::Object if depth < MOST_DEPTH => {
            let object = Object::from_unknown(value)?;
            let entry = |key: String| {
                Ok((key.clone(), object.get(&key)?.map_or(Ok(Value::Null), |item| to_json(item, depth + 1))?))
            };
            Value::Object(Object::keys(&object)?.into_iter().map(entry).collect::<napi::Result<_>>()?)
        }
        _ => Value::Null,
    })
}

/// Weak, so that it never keeps the host alive.
pub type OnProgress = ThreadsafeFunction<String, (), String, Status, false, true>;

/// Runs `work` on a thread of its own: the host's pool is small, and a fetch would stall its file reads.
pub fn in_background<'env, T: ToNapiValue + Send + 'static>(
    env: &'env Env,
    on_progress: Option<OnProgress>,
    work: impl FnOnce(Progress) -> relay_core::Result<T> + Send + 'static,
) -> napi::Result<Object<'env>> {
    let (deferred, promise) = env.create_deferred()?;
    std::thread::Builder::new().name("opencode-relay".into()).stack_size(WORKER_STACK).spawn(move || {
        let report = |line: &str| {
            _ = on_progress.as_ref().map(|tell| tell.call(line.into(), ThreadsafeFunctionCallMode::NonBlocking))
        };
        let outcome =
            catch_unwind(AssertUnwindSafe(|| work(&report))).unwrap_or_else(|_| Err(relay_core::Error::panicked()));
        deferred.resolve(move |env| outcome.map_err(|error| JsError::from(to_js(error)).into_unknown(env).into()));
    })?;
    Ok(promise)
}
