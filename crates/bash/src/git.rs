//! Reads a `git` command line: which repository it works in, and the few subcommands that name a folder.

use crate::expand::{Arg, ArgKind};
use crate::options::{self, OptionList, Style, Takes};
use crate::shell::{MaybeFolder, Shell, Value, Variable};
use crate::walk::Walker;
use crate::{GitCall, How};

pub(super) const GLOBAL_VALUES: OptionList = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
const PUSH_VALUES: OptionList = "-o --push-option --repo --receive-pack --exec";
const WORKTREE_VALUES: OptionList = "-b -B --reason";
/// For `clone` and `init`.
const CREATE_VALUES: OptionList = "-b --branch --initial-branch -o --origin -c --config -j --jobs -u --upload-pack \
    --depth --filter --reference --reference-if-able --separate-git-dir --template --shallow-since --shallow-exclude \
    --revision --bundle-uri --server-option --object-format --ref-format";

impl Walker<'_> {
    pub fn git(&mut self, args: &[Arg], shell: &Shell) {
        let parsed = options::parse(args, Style::Leading, Takes::value_if(GLOBAL_VALUES));
        let cwd = parsed.values("-C").fold(shell.cwd.clone(), |cwd, folder| self.run_in(folder, &cwd));
        for (option, variable) in [("--git-dir", "GIT_DIR"), ("--work-tree", "GIT_WORK_TREE")] {
            match (parsed.values(option).last(), shell.assigned(variable)) {
                (Some(folder), _) => self.touch(folder, &cwd, How::Run, false),
                (None, Some(Variable { value: Value::Text(folder), exported: true })) => {
                    self.touch(&Arg::new(&**folder), &cwd, How::Run, false);
                }
                _ => {}
            }
        }
        let Some((subcommand, args)) = parsed.rest(args).split_first() else { return };
        let Some(subcommand) = subcommand.plain() else { return };
        self.git_folders(subcommand, args, &cwd);
        self.found.add_git_call(GitCall {
            cwd: cwd.as_deref().map(Into::into),
            subcommand: subcommand.into(),
            args: args.iter().map(|arg| arg.plain().map(Into::into)).collect(),
        });
    }

    fn git_folders(&mut self, subcommand: &str, args: &[Arg], cwd: &MaybeFolder) {
        let values = match subcommand {
            "push" => PUSH_VALUES,
            "clone" | "init" => CREATE_VALUES,
            "worktree" => WORKTREE_VALUES,
            _ => return,
        };
        let parsed = options::parse(args, Style::Mixed, Takes::value_if(values));
        match (subcommand, &parsed.operands[..]) {
            ("push", operands) => {
                let remote = operands.first().copied().or_else(|| parsed.values("--repo").last());
                if let Some(path) = remote.and_then(local_path) {
                    self.touch(&path, cwd, How::Run, false);
                }
            }
            ("clone", [source]) => {
                if let Some(url) = source.plain().filter(|_| !parsed.has("--bare --mirror")) {
                    self.git_creates(&Arg::new(clone_name(url)), cwd);
                }
            }
            ("clone", [source, folder]) if source.kind != ArgKind::UnknownCount => self.git_creates(folder, cwd),
            ("init", [folder]) => self.git_creates(folder, cwd),
            ("worktree", [action, folder, ..]) if action.is("add") => self.git_creates(folder, cwd),
            ("worktree", [action, folder, ..]) if action.is("remove") || action.is("move") => {
                if let Some(path) = local_path(folder) {
                    self.touch(&path, cwd, How::Unlink, true);
                }
            }
            _ => {}
        }
    }

    fn git_creates(&mut self, folder: &Arg, cwd: &MaybeFolder) {
        if let Some(path) = folder.plain().and_then(|text| crate::files::absolute(text, cwd)) {
            self.found.add_new_folder(&path);
            self.found.touch(path, How::Write, false);
        }
    }
}

/// The path in an argument that could also be a name or a URL.
fn local_path(arg: &Arg) -> Option<Arg> {
    let text = arg.plain()?;
    let path = text.strip_prefix("file://").unwrap_or(text);
    (std::path::Path::new(path).is_absolute() || matches!(path.split('/').next(), Some("." | "..")))
        .then(|| Arg::new(path))
}

/// The folder name that `git clone` would choose.
pub fn clone_name(url: &str) -> &str {
    let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    path.rsplit(['/', ':']).next().unwrap_or(path)
}
