//! The launcher: opencode starts it as its shell, and it confines itself and becomes the real one.
//!
//! It never forks, so signals, exit status and process group are the shell's own. If anything fails,
//! the program does not run.

// Rust's own start-up ignores SIGPIPE and reopens closed streams, and the shell would inherit both.
#![cfg_attr(unix, no_main)]

#[cfg(unix)]
mod failure;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(unix)]
mod launch;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg(unix)]
mod probe;
#[cfg(unix)]
mod ticket;

use std::io::{self, Write};

/// The exit status that shells give for a command that is there but cannot be run.
const NOT_RUN: i32 = 126;

/// # Safety
///
/// `argv` holds `argc` C strings that live as long as the process.
#[cfg(unix)]
#[unsafe(no_mangle)]
unsafe extern "C" fn main(argc: libc::c_int, argv: *const *const libc::c_char) -> libc::c_int {
    // SAFETY: the C runtime passes what is promised above.
    let argument = |index| unsafe { std::ffi::CStr::from_ptr(*argv.add(index)) };
    let all: Vec<_> = (0..argc as usize).map(argument).collect();
    let (started_as, arguments) = all.split_first().map_or((c"", &[][..]), |(first, rest)| (first, rest));

    if arguments.first().is_some_and(|first| first.to_bytes() == relay_sandbox::PROBE_FLAG.as_bytes()) {
        let name = arguments.get(1).map(|name| name.to_string_lossy()).unwrap_or_default();
        let Err(failure) = probe::run(&name) else { return 0 };
        print_error(&failure.to_string());
        return 1;
    }
    let Err(refusal) = launch::run(started_as, arguments);
    print_error(&format!("opencode-relay: the command was not run: {}; {}", refusal.cause, refusal.hint));
    NOT_RUN
}

#[cfg(not(unix))]
fn main() {
    print_error("opencode-relay: the command was not run: this system has no sandbox; start the shell itself instead");
    std::process::exit(NOT_RUN);
}

/// Writes one line, even if a path in it holds a newline.
fn print_error(message: &str) {
    let line = message.replace(char::is_control, "?") + "\n";
    // There is nowhere else to report to, and the exit status still tells.
    let _ = io::stderr().write_all(line.as_bytes());
}
