//! Plays the host around one session: its turns, and each call from the guard to `after_tool`.

use std::cell::Cell;
use std::fmt::Debug;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Home, names, put, read};
use crate::{Args, Caller, Finished, Issuer, Runtime, ToolCall, Verdict};

/// How a tool call ended.
#[derive(Debug)]
pub enum Reply {
    Ran { output: String, exit_code: Option<i32> },
    Refused(String),
    Failed(String),
}

/// One session, as its host drives it. The public texts are those of its last switch.
pub struct Agent<'a> {
    home: &'a Home,
    pub caller: Caller,
    is_in_turn: Cell<bool>,
    calls: Cell<u32>,
    pub workdir: String,
    pub name: String,
    pub branch: String,
    pub notes: String,
}

impl Debug for Agent<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.caller.session_id)
    }
}

impl Drop for Agent<'_> {
    // A running turn keeps its runtime, and so its open locks, alive.
    fn drop(&mut self) {
        _ = crate::end_turn(&self.caller);
    }
}

impl<'a> Agent<'a> {
    pub(super) fn new(home: &'a Home, caller: Caller) -> Self {
        let (is_in_turn, calls, workdir, name, branch, notes) = Default::default();
        Self { home, caller, is_in_turn, calls, workdir, name, branch, notes }
    }

    pub fn subagent(&self) -> Agent<'a> {
        let mut child = self.home.session_in(&self.caller.runtime);
        child.caller.root_session_id =
            Some(self.caller.root_session_id.as_ref().unwrap_or(&self.caller.session_id).into());
        child
    }

    /// Begins a new turn. Returns the notes that are added to the user's message.
    pub fn say(&self, request: &str) -> String {
        self.end_turn();
        self.is_in_turn.set(true);
        // As in a host, a failure is left for the guard to report.
        _ = crate::begin_turn(&self.caller, request, &|_| {});
        let notes = crate::take_notes(&self.caller).unwrap().unwrap_or_default();
        self.system();
        notes
    }

    pub fn next_turn(&self) -> String {
        self.say("Carry on.")
    }

    /// What is added to the system message.
    pub fn system(&self) -> String {
        crate::inject(&self.caller)
    }

    pub fn end_turn(&self) {
        if self.is_in_turn.take() {
            _ = crate::end_turn(&self.caller);
        }
    }

    /// Ends in good order, and goes on in a new process.
    pub fn resume(&mut self) {
        self.is_in_turn.set(false);
        crate::end_session(&self.caller).unwrap();
        self.caller.runtime = Runtime::new(self.caller.runtime.env.clone(), self.caller.runtime.clock);
    }

    /// The guard's verdict on a call that is then not made.
    pub fn verdict(&self, tool: &str, args: Value) -> Verdict {
        crate::guard(&self.caller, ToolCall::new(tool, serde_json::from_value(args).unwrap()))
    }

    pub fn call(&self, tool: &str, args: Value) -> Reply {
        self.call_with(tool, args, |args| self.execute(tool, args))
    }

    /// `execute` stands in for the tool, and gets the mended arguments.
    pub fn call_with(&self, tool: &str, args: Value, execute: impl FnOnce(&Args) -> Reply) -> Reply {
        if !self.is_in_turn.get() {
            self.next_turn();
        }
        let id = format!("{}-{}", self.caller.session_id, self.calls.replace(self.calls.get() + 1));
        let call = |args: &Args| ToolCall { tool: tool.into(), args: args.clone(), id: Some(id.clone()) };
        let (mut args, mut replaced) = (serde_json::from_value(args).unwrap(), Args::new());
        match crate::guard(&self.caller, call(&args)) {
            Verdict::Deny(reason) => return Reply::Refused(reason),
            Verdict::Allow(changes) => {
                for (key, value) in changes {
                    replaced.extend(args.insert(key.clone(), value.into()).map(|old| (key, old)));
                }
            }
        }
        let reply = execute(&args);
        let Reply::Ran { output, exit_code } = reply else {
            crate::tool_failed(&self.caller, &id).unwrap();
            return reply;
        };
        let finished = Finished { replaced, output: output.clone(), exit_code, ..Finished::of(call(&args)) };
        Reply::Ran { output: crate::after_tool(&self.caller, finished).unwrap().output.unwrap_or(output), exit_code }
    }

    /// A tool that is neither one of these nor the plugin's does nothing, and gives its `answer` argument.
    fn execute(&self, tool: &str, args: &Args) -> Reply {
        let text = |key: &str| args.get(key).and_then(Value::as_str).unwrap_or_default();
        let directory = self.caller.directory.as_ref().unwrap();
        let file = directory.join(text("filePath"));
        let output = match tool {
            "bash" => return self.shell(text("command"), &directory.join(text("workdir"))),
            "read" => show(&file, args).ok_or("File not found".into()),
            "write" => {
                put("/", &[(file.to_str().unwrap(), text("content"))]);
                Ok("Wrote file successfully.".into())
            }
            "edit" => read(&file).filter(|old| old.contains(text("oldString"))).ok_or("Not found".into()).map(|old| {
                fs::write(&file, old.replacen(text("oldString"), text("newString"), 1)).unwrap();
                "Edit applied successfully.".into()
            }),
            _ if crate::host::tools::is_ours(tool) => crate::run_tool(&self.caller, tool, args, &|_| {})
                // A worktree that it has switched to is scanned.
                .inspect(|_| _ = crate::begin_turn(&self.caller, "", &|_| {}))
                .map_err(|error| error.to_string()),
            _ => Ok(text("answer").into()),
        };
        output.map_or_else(Reply::Failed, |output| Reply::Ran { output, exit_code: None })
    }

    fn shell(&self, command: &str, folder: &Path) -> Reply {
        let added = crate::shell_environment(&self.caller, Issuer::Model, command).unwrap().variables;
        let ended = self.home.bash(&format!("exec 2>&1; {command}"), folder).envs(added).output().unwrap();
        Reply::Ran { output: String::from_utf8_lossy(&ended.stdout).into(), exit_code: ended.status.code() }
    }

    /// A call that has to succeed. Returns its output.
    #[track_caller]
    pub fn must(&self, tool: &str, args: Value) -> String {
        match self.call(tool, args.clone()) {
            Reply::Ran { output, exit_code: None | Some(0) } => output,
            other => panic!("{tool} {args}: {other:?}"),
        }
    }

    /// A call that the guard has to refuse. Returns the reason.
    #[track_caller]
    pub fn refused(&self, tool: &str, args: Value) -> String {
        match self.call(tool, args.clone()) {
            Reply::Refused(reason) => reason,
            other => panic!("{tool} {args} was not refused: {other:?}"),
        }
    }

    /// A call that the guard lets through, and that has to fail. Returns the error.
    #[track_caller]
    pub fn fails(&self, tool: &str, args: Value) -> String {
        match self.call(tool, args.clone()) {
            Reply::Failed(error) => error,
            other => panic!("{tool} {args} did not fail: {other:?}"),
        }
    }

    /// A command that has to succeed. Returns its trimmed output.
    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        self.must("bash", json!({ "command": command })).trim().into()
    }

    /// Ends the turn after a command in which every step has to succeed.
    #[track_caller]
    pub fn turn(&self, command: &str) -> String {
        let output = self.run(&format!("set -e; {command}"));
        self.end_turn();
        output
    }

    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        self.must("edit", json!({ "filePath": file, "oldString": old, "newString": new }));
    }

    /// An action of the `worktree` tool.
    #[track_caller]
    pub fn act(&self, action: &str) -> String {
        self.must("worktree", json!({ "action": action }))
    }

    #[track_caller]
    pub fn switch(&mut self) {
        self.switch_with(json!({ "project_id": "app" }));
    }

    #[track_caller]
    pub fn switch_to(&mut self, worktree: &str) {
        self.switch_with(json!({ "project_id": "app", "worktree": worktree }));
    }

    #[track_caller]
    pub fn switch_with(&mut self, args: Value) {
        let reply: Value = serde_json::from_str(&self.must("switch_project", args)).unwrap();
        [self.workdir, self.branch] = ["workdir", "branch"].map(|key| reply[key].as_str().unwrap().into());
        self.name = self.workdir.rsplit('/').next().unwrap().into();
        let notes = reply["notes"].as_array().into_iter().flatten();
        self.notes = notes.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
    }

    /// A file of the worktree, as the user sees it.
    pub fn file(&self, name: &str) -> Option<String> {
        read(Path::new(&self.workdir).join(name))
    }

    /// What the plugin keeps about the worktree.
    pub fn own_folder(&self) -> String {
        format!("{}/.relay/app/worktrees/{}", self.home.worktrees, self.name)
    }
}

/// As opencode's `read` answers.
fn show(file: &Path, args: &Args) -> Option<String> {
    if file.is_dir() {
        return Some(names(file).join("\n"));
    }
    let number = |key, default| args.get(key).and_then(Value::as_u64).map_or(default, |number| number as usize);
    let text = read(file)?;
    let lines = text.lines().zip(1..).skip(number("offset", 1) - 1).take(number("limit", 2000));
    let lines: Vec<_> = lines.map(|(line, number)| format!("{number}: {line}")).collect();
    Some(format!("<path>{}</path>\n<type>file</type>\n<content>\n{}\n</content>", file.display(), lines.join("\n")))
}
