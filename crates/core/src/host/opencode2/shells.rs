//! opencode 2 does not say for which session it starts a shell, so that is found from the calls under way.

/// A shell call that the guard has allowed, and that is not over yet.
pub struct OpenCommand {
    pub session_id: String,
    pub command: Option<String>,
    pub workdir: Option<String>,
    /// Its shell has not been started.
    pub is_waiting: bool,
}

impl OpenCommand {
    fn looks_like(&self, command: Option<&str>, workdir: Option<&str>) -> bool {
        self.command.as_deref() == command
            && self.workdir.as_deref().zip(workdir).is_none_or(|(own, other)| own == other)
    }
}

/// Which of the `open` calls a starting shell is for, and so whose policy it gets. With none it may be the user's.
pub fn owner(open: &[OpenCommand], command: &str, folder: Option<&str>) -> Option<usize> {
    let fits = |call: &OpenCommand| call.looks_like(Some(command), folder);
    // Another plugin may have changed the command on its way here.
    let of_the_only_session = || {
        let first = open.iter().position(|call| call.is_waiting)?;
        open.iter().all(|call| !call.is_waiting || call.session_id == open[first].session_id).then_some(first)
    };
    open.iter()
        .position(|call| call.is_waiting && fits(call))
        .or_else(|| open.iter().position(fits))
        .or_else(of_the_only_session)
}

/// Another session's call that `new` could be taken for. It has to start first.
pub fn twin(open: &[OpenCommand], new: &OpenCommand) -> Option<usize> {
    open.iter().position(|other| {
        other.is_waiting
            && other.session_id != new.session_id
            && other.looks_like(new.command.as_deref(), new.workdir.as_deref())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(session: &str, command: &str, is_waiting: bool) -> OpenCommand {
        OpenCommand { session_id: session.into(), command: Some(command.into()), workdir: None, is_waiting }
    }

    #[test]
    fn a_changed_command_is_given_to_a_session_only_if_no_other_is_waiting() {
        let calls = [open("a", "ls", false), open("b", "ls", true), open("c", "pwd", true)];
        assert_eq!(owner(&calls, "ls", None), Some(1));
        assert_eq!(owner(&calls[..2], "time ls", None), Some(1));
        assert_eq!(owner(&calls, "time ls", None), None);
        assert_eq!([twin(&calls, &open("c", "ls", true)), twin(&calls, &open("b", "ls", true))], [Some(1), None]);
    }
}
