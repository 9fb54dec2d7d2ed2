//! The words by which any program says that something went wrong.

use crate::scan::Alarm;

const LONGEST: usize = 14;

/// `word` is a run of ASCII letters.
pub(super) fn alarm_of_word(word: &[u8]) -> Alarm {
    if word.len() > 6 {
        // A class such as `TypeError`, or an errno such as `ECONNRESET`.
        if word.ends_with(b"Error") || word.ends_with(b"Exception") {
            return Alarm::Error;
        } else if word.ends_with(b"Warning") {
            return Alarm::Warning;
        }
    }
    let mut buffer = [0; LONGEST];
    let Some(lower) = buffer.get_mut(..word.len()) else { return Alarm::None };
    lower.iter_mut().zip(word).for_each(|(to, from)| *to = from | 0x20);
    match &*lower {
        b"error" | b"errors" | b"err" | b"errno" | b"fail" | b"fails" | b"failed" | b"failing" | b"failure"
        | b"failures" | b"fatal" | b"panic" | b"panicked" | b"exception" | b"traceback" | b"critical" | b"severe"
        | b"abort" | b"aborted" | b"aborting" | b"crash" | b"crashed" | b"killed" | b"fault" | b"segfault"
        | b"denied" | b"refused" | b"rejected" | b"forbidden" | b"unauthorized" | b"cannot" | b"unable"
        | b"undefined" | b"unresolved" | b"unexpected" | b"unhandled" | b"uncaught" | b"invalid" | b"corrupt"
        | b"corrupted" | b"conflict" | b"assertion" | b"mismatch" | b"broken" | b"enoent" | b"eacces" | b"eperm"
        | b"erofs" | b"enospc" | b"econnrefused" | b"econnreset" | b"etimedout" | b"eaddrinuse" => Alarm::Error,
        b"warn" | b"warning" | b"warnings" | b"deprecated" | b"missing" | b"absent" | b"not" | b"timeout"
        | b"timed" | b"unavailable" | b"unreachable" | b"unsupported" | b"exceeded" | b"expected" | b"retrying"
        | b"flaky" | b"vulnerability" | b"vulnerable" | b"leak" | b"leaked" => Alarm::Warning,
        _ => Alarm::None,
    }
}

/// After a number, it makes a total.
pub(super) fn is_counted(word: &[u8]) -> bool {
    matches!(
        word,
        b"passed"
            | b"passing"
            | b"failed"
            | b"failing"
            | b"failures"
            | b"skipped"
            | b"tests"
            | b"total"
            | b"errors"
            | b"error"
            | b"warnings"
            | b"warning"
            | b"problems"
    )
}

/// For a line that is not all ASCII.
pub(super) fn alarm_of_symbols(line: &str) -> Alarm {
    let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    if line.trim_start().starts_with(['✗', '✘', '✕', '✖', '×', '❌', '●'])
        || has(&["错误", "失败", "异常", "エラー", "失敗"])
    {
        return Alarm::Error;
    }
    if has(&["⚠", "警告"]) { Alarm::Warning } else { Alarm::None }
}
