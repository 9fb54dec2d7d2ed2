//! Applies the plan and executes its program.

use std::convert::Infallible;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{io, ptr};

use relay_sandbox::seatbelt::Profile;
use relay_sandbox::{Backend, Plan, layers};

use crate::failure::{Failure, Result, Step};
use crate::ticket;

/// By its full path: a command may have changed what PATH finds.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub struct Refusal {
    pub cause: Failure,
    pub hint: &'static str,
}

/// Returns only if the program was not started.
pub fn run(started_as: &CStr, arguments: &[&CStr]) -> std::result::Result<Infallible, Refusal> {
    let with_hint = |hint| move |cause| Refusal { cause, hint };
    let plan = ticket::take_plan(Path::new(OsStr::from_bytes(started_as.to_bytes())))
        .map_err(with_hint("try again, and restart opencode if it keeps happening"))?;
    let command = confine(&plan).map_err(with_hint("run `opencode-relay doctor`, or change `[guard] sandbox`"))?;
    exec(command, arguments).map_err(with_hint("check that it is installed, and not in `deny_paths`"))
}

/// Applies the plan, and gives the command that runs its program under it.
pub fn confine(plan: &Plan) -> Result<Vec<OsString>> {
    let mut command = Vec::new();
    match plan.backend {
        None => {}
        #[cfg(target_os = "linux")]
        Some(Backend::Namespace) => crate::namespace::apply(plan)?,
        #[cfg(target_os = "linux")]
        Some(Backend::Landlock) => crate::landlock::apply(plan)?,
        Some(Backend::Seatbelt) if cfg!(target_os = "macos") => {
            let profile = Profile::new(plan, layers::may_exist);
            command.extend([SANDBOX_EXEC.into(), "-p".into(), profile.text.into()]);
            command.extend(profile.parameters.into_iter().flat_map(|parameter| ["-D".into(), parameter]));
            command.push("--".into());
        }
        Some(other) => return Err(Failure(format!("this system has no {} sandbox", other.name()))),
    }
    command.push(plan.program.clone().into());
    Ok(command)
}

/// Not `Command::exec`, which resets SIGPIPE.
fn exec(command: Vec<OsString>, arguments: &[&CStr]) -> Result<Infallible> {
    let program = command[0].clone();
    let words = command.into_iter().map(|word| CString::new(word.into_vec()));
    let words = words.collect::<std::result::Result<Vec<_>, _>>().step_on("start", program.as_ref())?;
    let all = words.iter().map(CString::as_c_str).chain(arguments.iter().copied());
    let argv: Vec<_> = all.map(CStr::as_ptr).chain([ptr::null()]).collect();
    // SAFETY: `argv` is a null-terminated list of C strings that outlive the call.
    unsafe { libc::execv(argv[0], argv.as_ptr()) };
    Err(io::Error::last_os_error()).step_on("start", program.as_ref())
}
