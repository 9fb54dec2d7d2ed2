//! Compares our checkout with `git worktree add` on random trees.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use bstr::{BString, ByteSlice};
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Signature};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const FOLDERS: &[&[u8]] = &[b"", b"", b"d/", b"d/e/", b"d.x/", b"d-/", b"\xfe\xff/", "文 件/".as_bytes()];
const NAMES: &[&[u8]] = &[
    b"a.txt",
    b"A.TXT",
    b"b.bat",
    b"a b.txt",
    b"caf\xe9.txt",
    b"\xff",
    b"dot.",
    b".txt",
    b"new\nline.bat",
    b"-x",
    b"d0",
];
const CONTENTS: &[&[u8]] = &[b"", b"one\ntwo\n", b"one\r\ntwo\r\n", b"mixed\r\nends\n", b"$Id$\n", b"\0bin\n"];
const PATTERNS: &[&str] =
    &["*", "*.txt", "*.bat", "/a.txt", "d/**", "**/e/*", "[!a].TXT", "[ab].*", "\"a b.txt\"", "dot.", "*.", "caf?.txt"];
const ATTRIBUTES: &[&str] =
    &["text", "text=auto", "-text", "binary", "eol=crlf", "text eol=lf", "text eol=crlf", "ident", "filter=turn"];
const SETTINGS: &[(&str, &str)] = &[
    ("core.autocrlf", "false"),
    ("core.autocrlf", "false"),
    ("core.autocrlf", "input"),
    ("core.autocrlf", "true"),
    ("core.eol", "crlf"),
    ("core.symlinks", "false"),
];

type Files = BTreeMap<BString, (FileMode, BString)>;

fn any_files() -> impl Strategy<Value = Files> {
    let modes = select(&[FileMode::Blob, FileMode::Blob, FileMode::BlobExecutable, FileMode::Link][..]);
    let file = (select(FOLDERS), select(NAMES), modes, select(CONTENTS)).prop_map(|(folder, name, mode, content)| {
        let content = if mode == FileMode::Link { b"../no\xffwhere" } else { content };
        (BString::from([folder, name].concat()), (mode, content.into()))
    });
    let line = (select(PATTERNS), select(ATTRIBUTES), select(&["\n", "\r\n"][..]))
        .prop_map(|(pattern, attributes, end)| format!("{pattern} {attributes}{end}"));
    let rules = (select(&FOLDERS[..4]), prop::collection::vec(line, 1..4)).prop_map(|(folder, lines)| {
        (BString::from([folder, b".gitattributes"].concat()), (FileMode::Blob, lines.concat().into()))
    });
    (prop::collection::vec(file, 0..30), prop::collection::vec(rules, 0..3))
        .prop_map(|(files, rules)| files.into_iter().chain(rules).collect())
}

fn git(folder: &Path, args: &[&str]) -> BString {
    let mut command = Command::new("git");
    for name in Git::REDIRECTING_VARIABLES {
        command.env_remove(name);
    }
    let output = command.current_dir(folder).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", output.stderr.as_bstr());
    output.stdout.into()
}

fn commit(folder: &Path, files: &Files, setting: (&str, &str)) -> Oid {
    let repository = Repository::init(folder).unwrap();
    let mut config = repository.config().unwrap();
    let filter = "tr a-mn-z n-za-m";
    let fixed = [("core.hooksPath", "/dev/null"), ("filter.turn.smudge", filter), ("filter.turn.clean", filter)];
    fixed.into_iter().chain([setting]).for_each(|(key, value)| config.set_str(key, value).unwrap());
    let mut builder = TreeUpdateBuilder::new();
    for (path, (mode, content)) in files {
        builder.upsert(path.to_vec(), repository.blob(content).unwrap(), *mode).unwrap();
    }
    let empty = repository.find_tree(repository.treebuilder(None).unwrap().write().unwrap()).unwrap();
    let tree = repository.find_tree(builder.create_updated(&repository, &empty).unwrap()).unwrap();
    let author = Signature::now("Test", "test@example.invalid").unwrap();
    let commit = repository.commit(None, &author, &author, "files", &tree, &[]).unwrap();
    repository.set_head_detached(commit).unwrap();
    commit
}

fn on_disk(root: &Path) -> BTreeMap<PathBuf, (u32, BString)> {
    let mut found = BTreeMap::new();
    files::walk(root, |entry| {
        let (path, metadata) = (entry.path(), entry.metadata().unwrap());
        let link = path.read_link().map(|target| paths::to_bytes(&target).into_owned());
        let content = link.or_else(|_| fs::read(&path)).unwrap_or_default();
        found.insert(paths::below(&path, root).to_owned(), (Stat::from(&metadata).mode, content.into()));
        Ok(true)
    })
    .unwrap();
    found.remove(Path::new(".git"));
    found
}

/// git rereads a file unless the index has its very `stat`, and is newer than it.
fn files_to_reread(ours: &Git, among: impl Fn(&Entry) -> bool) -> Vec<BString> {
    let file = ours.git_dir.as_ref().unwrap().join("index");
    let written = Stat::from(&file.metadata().unwrap()).modified;
    let index = git2::Index::open_ext(&file, git2::ObjectFormat::Sha1).unwrap();
    let is_stale = |entry: &git2::IndexEntry| {
        let stat = Stat::from(&ours.folder.join(paths::from_bytes(&entry.path)).symlink_metadata().unwrap());
        let time = |time: git2::IndexTime| (i64::from(time.seconds()), time.nanoseconds());
        let is_racy = among(&Entry { path: entry.path.clone().into(), id: entry.id, mode: entry.mode })
            && stat.modified.0 >= written.0;
        is_racy
            || (time(entry.mtime), time(entry.ctime), entry.ino, entry.file_size)
                != (stat.modified, stat.changed, stat.inode as u32, stat.size as u32)
    };
    index.iter().filter(is_stale).map(|entry| entry.path.into()).collect()
}

proptest! {
    #![proptest_config(relay_testing::seeded(100))]

    #[test]
    fn a_checkout_equals_that_of_git_worktree_add(
        files in any_files(),
        setting in select(SETTINGS),
        // What a spare checkout was made from, and the files of a main copy that has gone its own way.
        (spare, source_checkout) in (prop::option::of(any_files()), any_files()),
    ) {
        let root = tempfile::tempdir().unwrap();
        let [main, theirs, ours] = ["main", "theirs", "ours"].map(|name| root.path().join(name));
        let with_half_of_them = |mut others: Files| {
            others.extend(files.clone().into_iter().step_by(2));
            others
        };
        let spare = spare.map(|spare| commit(&main, &with_half_of_them(spare), setting));
        for (path, (_, content)) in with_half_of_them(source_checkout) {
            files::write(&root.path().join("lookalike").join(paths::from_bytes(&path)), content).unwrap();
        }
        let commit = commit(&main, &files, setting);
        git(&main, &["worktree", "add", "--detach", "../theirs"]);
        git(&main, &["worktree", "add", "--detach", "--no-checkout", "../ours"]);
        let settings = Settings::of(&Git::at(&sys::Env::Process, &main)).unwrap();
        let target = Git::on_files(&sys::Env::Process, &main.join(".git/worktrees/ours"), &ours, None);
        let present = spare.filter(|_| !only_git_can(&settings)).map(|spare| {
            let index_file = root.path().join("index");
            lay_out(&target, &settings, spare, Reusable::default(), &index_file).unwrap();
            index::read_own(&index_file, git2::ObjectFormat::Sha1).unwrap()
        });
        let reusable = Reusable { present: present.unwrap_or_default(), source_checkout: Some(&root.path().join("lookalike")) };
        check_out(&target, &settings, commit, reusable).unwrap();
        let entries = tree::list(&target.open().unwrap(), commit).unwrap().entries;

        prop_assert_eq!(on_disk(&ours), on_disk(&theirs));
        // What git writes for us, and a link, is as new as the index, as in git's own checkout.
        let conversions = Conversions::find(&target.open().unwrap(), &settings, &entries).unwrap();
        let is_backdated =
            |entry: &Entry| !only_git_can(&settings) && entry.mode != tree::LINK && !conversions.might_change(entry);
        prop_assert_eq!(files_to_reread(&target, is_backdated), Vec::<BString>::new());
        for query in [&["ls-files", "--stage", "-v", "-z"][..], &["write-tree"]] {
            prop_assert_eq!(git(&ours, query), git(&theirs, query));
        }
        // git itself calls a file modified that was committed with line endings which its attributes forbid.
        let status = |folder| git(folder, &["status", "--porcelain", "-z"]);
        let ours = status(&ours);
        if !ours.is_empty() {
            for path in files.iter().filter(|(_, (mode, _))| *mode != FileMode::Link).map(|(path, _)| path) {
                let file = fs::File::open(theirs.join(paths::from_bytes(path))).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
            let theirs = status(&theirs);
            prop_assert!(ours.split_str("\0").all(|line| theirs.contains_str(line)), "{ours:?} against {theirs:?}");
        }
    }
}
