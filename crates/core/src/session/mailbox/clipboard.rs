//! Copies a line to the desktop's clipboard, where there is one.

use std::time::Duration;

use sys::Env;
use sys::program::Program;

pub(super) fn copy(env: &Env, text: &str) -> bool {
    let is_set = |variable| env.get(variable).is_some_and(|value| !value.is_empty());
    let programs: [(bool, &str, &[&str]); 5] = [
        (true, "pbcopy", &[]),
        (is_set("WAYLAND_DISPLAY"), "wl-copy", &[]),
        (is_set("DISPLAY"), "xclip", &["-selection", "clipboard"]),
        (is_set("DISPLAY"), "xsel", &["--clipboard", "--input"]),
        (cfg!(windows) || is_set("WSL_DISTRO_NAME"), "clip.exe", &[]),
    ];
    programs.into_iter().any(|(applies, name, args)| {
        applies && Program::new(env, name).args(args).input(text).detached(Duration::from_secs(2)).checked().is_ok()
    })
}
