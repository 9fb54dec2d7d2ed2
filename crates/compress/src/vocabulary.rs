//! The words by which any program says that something went wrong, or that all is as usual.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Error,
    Warning,
    /// A log level below "warning".
    Level,
    Routine,
}

const LONGEST: usize = 14;

/// `word` is a run of ASCII letters.
pub(super) fn meaning(word: &[u8]) -> Option<Meaning> {
    if word.len() < 2 {
        return None;
    }
    if word.len() > 6 {
        // A class such as `TypeError`, or an errno such as `ECONNRESET`.
        if word.ends_with(b"Error") || word.ends_with(b"Exception") {
            return Some(Meaning::Error);
        } else if word.ends_with(b"Warning") {
            return Some(Meaning::Warning);
        }
    }
    let mut buffer = [0; LONGEST];
    let lower = buffer.get_mut(..word.len())?;
    lower.iter_mut().zip(word).for_each(|(to, from)| *to = from | 0x20);
    Some(match &*lower {
        b"error" | b"errors" | b"err" | b"errno" | b"fail" | b"fails" | b"failed" | b"failing" | b"failure"
        | b"failures" | b"fatal" | b"panic" | b"panicked" | b"exception" | b"traceback" | b"critical" | b"severe"
        | b"abort" | b"aborted" | b"aborting" | b"crash" | b"crashed" | b"killed" | b"fault" | b"segfault"
        | b"denied" | b"refused" | b"rejected" | b"forbidden" | b"unauthorized" | b"cannot" | b"unable"
        | b"undefined" | b"unresolved" | b"unexpected" | b"unhandled" | b"uncaught" | b"invalid" | b"corrupt"
        | b"corrupted" | b"conflict" | b"assertion" | b"mismatch" | b"broken" | b"enoent" | b"eacces" | b"eperm"
        | b"erofs" | b"enospc" | b"econnrefused" | b"econnreset" | b"etimedout" | b"eaddrinuse" => Meaning::Error,
        b"warn" | b"warning" | b"warnings" | b"deprecated" | b"missing" | b"absent" | b"not" | b"timeout"
        | b"timed" | b"unavailable" | b"unreachable" | b"unsupported" | b"exceeded" | b"expected" | b"retrying"
        | b"flaky" | b"vulnerability" | b"vulnerable" | b"leak" | b"leaked" => Meaning::Warning,
        b"info" | b"debug" | b"trace" | b"verbose" => Meaning::Level,
        b"ok" | b"done" | b"pass" | b"passed" | b"success" | b"successful" | b"successfully" | b"succeeded"
        | b"complete" | b"completed" | b"finished" | b"cached" | b"unchanged" | b"sync" | b"synced" | b"built"
        | b"compiled" | b"copied" | b"downloaded" | b"uploaded" | b"fetched" | b"extracted" | b"processed"
        | b"checked" | b"verified" | b"loaded" => Meaning::Routine,
        _ => return None,
    })
}

/// "Compiling" or "copying": at the start of a line, it tells of progress. What was lost or left out is news.
pub(super) fn is_activity(word: &[u8]) -> bool {
    let news =
        ["removing", "deleting", "dropping", "skipping", "ignoring", "overwriting", "pending", "nothing", "string"];
    word.len() > 5 && word.ends_with(b"ing") && !news.iter().any(|news| word.eq_ignore_ascii_case(news.as_bytes()))
}

/// After a number, it makes a total.
pub(super) fn is_counted(word: &[u8]) -> bool {
    matches!(
        word,
        b"passed"
            | b"passing"
            | b"failed"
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
pub(super) fn meaning_of_symbols(line: &str) -> Option<Meaning> {
    let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    if line.trim_start().starts_with(['✗', '✘', '✕', '✖', '×', '❌', '●'])
        || has(&["错误", "失败", "异常", "エラー", "失敗"])
    {
        return Some(Meaning::Error);
    }
    has(&["⚠", "警告"]).then_some(Meaning::Warning)
}
