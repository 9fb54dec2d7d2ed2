//! Copies a commit's history from an agent's repository into the user's. Only its object files are
//! read, so no program that its config names is run.
//!
//! Only what the commit reaches is copied, so no stash or other private object goes along. Objects
//! arrive after all that they refer to, so one that is present is always complete. Each file is
//! copied to a draft, checked against its hash there, and synced, before it gets its name.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use flate2::write::ZlibEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};
use git2::{ObjectFormat, ObjectType, OdbLookupFlags, Oid, Repository};
use tempfile::TempPath;

use sys::program::Program;
use sys::{At, Env, Error, Result, copy, files, os, parallel, paths};

use crate::{Git, tree};

/// As git's `transfer.unpackLimit`: more objects than this go into a pack.
const MOST_UNPACKED: usize = 100;
/// libgit2 reads a packed object only whole, so a larger one is left to git, which streams it.
const LARGEST_IN_MEMORY: usize = 8 << 20;

pub struct Transfer<'a> {
    env: &'a Env,
    from: &'a Repository,
    to: &'a Repository,
    objects: Vec<Oid>,
    shallow_roots: BTreeSet<Oid>,
    /// The submodule commits that the new trees point to.
    pub gitlinks: BTreeSet<Oid>,
}

impl<'a> Transfer<'a> {
    /// Finds what `to` lacks of `tip`.
    pub fn plan(env: &'a Env, from: &'a Repository, to: &'a Repository, tip: Oid) -> Result<Self> {
        let is_partial = !packs_with(&to.commondir().join("objects/pack"), "promisor")?.is_empty();
        if is_partial {
            copy_promisor_packs(env, from.commondir(), to.commondir())?;
        }
        let (source, target, roots) = (from.odb()?, to.odb()?, shallow_roots(from.commondir())?);
        target.refresh()?;
        let mut plan =
            Self { env, from, to, objects: Vec::new(), shallow_roots: BTreeSet::new(), gitlinks: BTreeSet::new() };
        let mut seen = HashSet::new();
        // `None` marks an object whose children are done.
        let mut pending = vec![(tip, Some(ObjectType::Commit))];
        while let Some((id, kind)) = pending.pop() {
            let Some(kind) = kind else {
                plan.objects.push(id);
                continue;
            };
            if !seen.insert(id) || target.exists_ext(id, OdbLookupFlags::NO_REFRESH) {
                continue;
            }
            if !source.exists(id) {
                if is_partial {
                    continue;
                }
                return Err(Error::git(format!("the worktree lacks the object {id}")).hint("Run `git fsck` in it"));
            }
            pending.push((id, None));
            if kind != ObjectType::Blob && is_loose(from.commondir(), id) {
                check_loose(&loose_file(from.commondir(), id), id, from)?;
            }
            if kind == ObjectType::Commit {
                let commit = from.find_commit(id)?;
                pending.push((commit.tree_id(), Some(ObjectType::Tree)));
                let parents = true_parents(&commit);
                if roots.contains(&id) && !parents.iter().all(|parent| target.exists(*parent)) {
                    plan.cut_history_at(id)?;
                } else {
                    pending.extend(parents.into_iter().map(|parent| (parent, Some(ObjectType::Commit))));
                }
            } else if kind == ObjectType::Tree {
                for entry in &from.find_tree(id)? {
                    match entry.kind() {
                        Some(ObjectType::Commit) => _ = plan.gitlinks.insert(entry.id()),
                        kind => pending.push((entry.id(), kind.or(Some(ObjectType::Blob)))),
                    }
                }
            }
        }
        Ok(plan)
    }

    /// A complete repository is never made shallow: its later fetches would stop at that commit too.
    fn cut_history_at(&mut self, root: Oid) -> Result<()> {
        if !self.to.commondir().join("shallow").exists() {
            return Err(Error::git(format!(
                "the history before {} was left out by a shallow fetch",
                crate::short(root)
            ))
            .hint("Run `git fetch --unshallow` in the worktree"));
        }
        self.shallow_roots.insert(root);
        Ok(())
    }

    /// `scratch` is a folder of the caller's that this may fill and remove.
    pub fn send(&self, scratch: &Path) -> Result<()> {
        if self.objects.is_empty() {
            return Ok(());
        }
        let (from, to) = (self.from.commondir(), self.to.commondir());
        tracing::debug!(objects = self.objects.len(), to = %to.display(), "copying objects");
        copy_lfs_files(from, to)?;
        add_shallow_roots(to, &self.shallow_roots)?;
        let source = self.from.odb()?;
        let is_large = |id: &Oid| {
            !is_loose(from, *id) && !source.read_header(*id).is_ok_and(|(size, _)| size <= LARGEST_IN_MEMORY)
        };
        if self.objects.len() > MOST_UNPACKED || self.objects.iter().any(is_large) {
            files::remove(scratch)?;
            let sent = self.send_packed(scratch);
            return sent.and(files::remove(scratch));
        }
        let drafts = self.objects.iter().map(|id| Ok((self.draft_of(*id)?, loose_file(to, *id))));
        put_in_place(drafts.collect::<Result<_>>()?, to)
    }

    fn draft_of(&self, id: Oid) -> Result<TempPath> {
        let (from, target) = (self.from.commondir(), loose_file(self.to.commondir(), id));
        let draft = copy::draft_beside(&target).at(&target)?;
        if is_loose(from, id) {
            // Never a hard link: the agent can write to its end.
            fs::copy(loose_file(from, id), &draft).at(&target)?;
        } else {
            let source = self.from.odb()?;
            let object = source.read(id).map_err(|_| damaged(id, self.from))?;
            let write = || {
                let mut encoder = ZlibEncoder::new(File::create(&draft)?, Compression::fast());
                write!(encoder, "{} {}\0", object.kind().str(), object.len())?;
                encoder.write_all(object.data())?;
                encoder.finish()?;
                os::set_mode(&draft, 0o444)
            };
            write().at(&target)?;
        }
        check_loose(&draft, id, self.from).map(|()| draft)
    }

    /// git runs on the user's repository, with `scratch` for its objects, and borrows the agent's from there.
    fn send_packed(&self, scratch: &Path) -> Result<()> {
        let (borrowed, packs) = (self.from.commondir().join("objects"), scratch.join("pack"));
        files::write(&scratch.join("info/alternates"), paths::to_bytes(&borrowed))?;
        files::make_folder(&packs)?;
        let ids: String = self.objects.iter().rev().flat_map(|id| [id.to_string(), "\n".into()]).collect();
        let pack = streaming_git(self.env, self.to.commondir(), ["pack-objects", "--quiet", "--delta-base-offset"]);
        let pack = pack.arg(packs.join("pack")).env("GIT_OBJECT_DIRECTORY", scratch).input(ids);
        let sent = pack.checked().and_then(|_| copy_packs(self.env, &packs_with(&packs, "idx")?, self.to.commondir()));
        sent.map_err(|error| error.during("nothing was published; `git fsck` in the worktree shows any damage"))
    }
}

fn streaming_git<const N: usize>(env: &Env, common: &Path, args: [&str; N]) -> Program<'static> {
    let threshold = format!("core.bigFileThreshold={LARGEST_IN_MEMORY}");
    // With a limit, a commit could arrive in one pack ahead of its files in the next.
    let git = Git::on_git_dir(env, common, None).slow(["-c", &threshold, "-c", "pack.packSizeLimit=0"]);
    git.args(args).env("GIT_NO_LAZY_FETCH", "1")
}

fn damaged(id: Oid, repository: &Repository) -> Error {
    Error::git(format!("the object {id} is damaged in {}, so nothing was published", repository.commondir().display()))
        .hint("Run `git fsck` in the worktree, delete the file that it names, and store that content again")
}

/// `file` is, or is a copy of, a loose object of `origin`.
fn check_loose(file: &Path, id: Oid, origin: &Repository) -> Result<()> {
    match tree::digest(origin.object_format(), |hasher| inflate(file, hasher)) {
        Ok(found) if found == id => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error).at(file),
        _ => Err(damaged(id, origin)),
    }
}

/// As strict as git: the stream has to end, and the file with it.
fn inflate(file: &Path, into: &mut dyn Write) -> io::Result<()> {
    let (mut input, mut stream) = (BufReader::new(File::open(file)?), Decompress::new(true));
    let mut output = Vec::with_capacity(64 << 10);
    loop {
        let before = stream.total_in();
        output.clear();
        let status = stream.decompress_vec(input.fill_buf()?, &mut output, FlushDecompress::None);
        input.consume((stream.total_in() - before) as usize);
        into.write_all(&output)?;
        match status {
            Ok(Status::StreamEnd) if input.fill_buf()?.is_empty() => return Ok(()),
            Ok(Status::Ok) if stream.total_in() > before || !output.is_empty() => {}
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Gives each draft its name below `common`, in order. Once this returns, they outlast a power cut.
fn put_in_place(drafts: Vec<(TempPath, PathBuf)>, common: &Path) -> Result<()> {
    // Side by side, so that a journal can commit them together.
    let sync_all = |all: Vec<&Path>| parallel::map(&all, 2, || Ok(()), |(), path| files::sync(path)).map(drop);
    sync_all(drafts.iter().map(|(draft, _)| &**draft).collect())?;
    let mut folders = BTreeSet::new();
    for (draft, target) in drafts {
        draft.persist(&target).map_err(|failure| failure.error).at(&target)?;
        folders.extend(target.ancestors().skip(1).take_while(|folder| folder.starts_with(common)).map(Path::to_owned));
    }
    sync_all(folders.iter().map(PathBuf::as_path).collect())
}

/// As the commit itself names them, whatever the shallow list hides.
fn true_parents(commit: &git2::Commit) -> Vec<Oid> {
    let header = String::from_utf8_lossy(commit.raw_header_bytes());
    header.lines().filter_map(|line| crate::id(line.strip_prefix("parent ")?)).collect()
}

fn add_shallow_roots(common: &Path, new: &BTreeSet<Oid>) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    crate::rewrite_locked(&common.join("shallow"), || {
        let roots = &shallow_roots(common)? | new;
        Ok(roots.iter().flat_map(|id| format!("{id}\n").into_bytes()).collect())
    })?;
    files::sync(&common.join("shallow"))
}

/// Tells a private repository of the places where its source has since cut history that it lacks too.
pub fn take_over_shallow_roots(source: &Path, common: &Path) -> Result<()> {
    let mut new = &shallow_roots(source)? - &shallow_roots(common)?;
    if !new.is_empty() {
        let private = crate::open_git_dir(common)?;
        let lacks_parents = |commit| true_parents(&commit).iter().any(|parent| private.find_commit(*parent).is_err());
        new.retain(|id| private.find_commit(*id).is_ok_and(lacks_parents));
    }
    add_shallow_roots(common, &new)
}

fn loose_file(common: &Path, id: Oid) -> PathBuf {
    let hex = id.to_string();
    common.join("objects").join(&hex[..2]).join(&hex[2..])
}

pub fn shallow_roots(common: &Path) -> Result<BTreeSet<Oid>> {
    let list = files::read(&common.join("shallow"))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&list).lines().filter_map(crate::id).collect())
}

fn is_loose(common: &Path, id: Oid) -> bool {
    loose_file(common, id).symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// The files in a folder of packs that have this ending.
fn packs_with(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let all = files::list(folder)?.into_iter().map(|entry| entry.path());
    Ok(all.filter(|file| file.extension().is_some_and(|found| found == ending)).collect())
}

/// git accepts a missing object only if something in such a pack refers to it.
fn copy_promisor_packs(env: &Env, from: &Path, to: &Path) -> Result<()> {
    let indexes =
        packs_with(&from.join("objects/pack"), "promisor")?.into_iter().map(|file| file.with_extension("idx"));
    let new: Vec<_> = indexes.filter(|index| index.exists() && !to.join(paths::below(index, from)).exists()).collect();
    copy_packs(env, &new, to).map_err(|error| error.during("nothing was published"))
}

fn copy_packs(env: &Env, indexes: &[PathBuf], to: &Path) -> Result<()> {
    let folder = to.join("objects/pack");
    for index in indexes {
        // git finds a pack's index by its name, so the drafts keep theirs, in a folder of their own.
        let create = || tempfile::Builder::new().prefix("tmp_").tempdir_in(&folder);
        let (aside, mut drafts) = (files::in_parent(&folder.join("tmp_"), create).at(&folder)?, Vec::new());
        // A pack counts as present once its index is.
        for file in ["promisor", "pack", "idx"].map(|ending| index.with_extension(ending)) {
            let (draft, target) = (aside.path().join(paths::name_of(&file)), folder.join(paths::name_of(&file)));
            if files::optional(fs::copy(&file, &draft)).at(&target)?.is_some() {
                drafts.push((TempPath::try_from_path(&draft).at(&draft)?, target));
            }
        }
        let pack = aside.path().join(paths::name_of(&index.with_extension("pack")));
        let verified = streaming_git(env, to, ["index-pack", "--verify"]).arg(pack).checked();
        verified.map_err(|error| error.during(format_args!("{} did not pass its check", index.display())))?;
        put_in_place(drafts, to)?;
    }
    Ok(())
}

fn copy_lfs_files(from: &Path, to: &Path) -> Result<()> {
    files::walk(&from.join("lfs/objects"), |entry| {
        let (file, target) = (entry.path(), to.join(paths::below(&entry.path(), from)));
        // Its name is its SHA-256.
        let id = crate::id(&paths::name_of(&file)).filter(|id| id.as_bytes().len() == 32);
        if id.is_none() || !entry.file_type().at(&file)?.is_file() || target.exists() {
            return Ok(true);
        }
        let draft = copy::draft_beside(&target).at(&target)?;
        fs::copy(&file, &draft).at(&target)?;
        let hash = tree::digest(ObjectFormat::Sha256, |hasher| io::copy(&mut File::open(&draft)?, hasher).map(drop));
        if Some(hash.at(&target)?) != id {
            return Err(Error::git(format!("the LFS file {} is damaged, so nothing was published", file.display()))
                .hint("Delete it, and run `git add --renormalize .` in the worktree to store it again"));
        }
        put_in_place(vec![(draft, target)], to).map(|()| true)
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const PRELUDE: &str = r#"
        export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
        git() { command git -c user.name=T -c user.email=t@example.invalid "$@"; }
        loose() { o=$(git rev-parse "$1"); echo ".git/objects/${o:0:2}/${o:2}"; }
        spoil() { chmod u+w "$1"; printf spoilt | dd of="$1" bs=1 seek="$2" conv=notrunc 2>/dev/null; }
        cut_by() { chmod u+w "$1"; head -c $(($(wc -c < "$1") - $2)) "$1" > ../cut; cat ../cut > "$1"; }
        swap() { cp -f "$(loose "$(echo other | git hash-object -w --stdin)")" "$(loose "$1")"; }
        many() { for n in $(seq 120); do echo $n > f$n; done; git add -A; git commit -qm many; }
        large() { head -c 9000000 /dev/zero > large; git add -A; git commit -qm large; }
        lfs() { d=.git/lfs/objects/2d/71; mkdir -p $d; printf "$1" > $d/2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881; }
        promise() { git repack -qad; p=$(echo .git/objects/pack/*.pack); touch "${p%pack}promisor" ../to/.git/objects/pack/old.promisor; }
    "#;

    /// Returns the error, if any, once the target has been shown to be sound.
    fn send_after(script: &str) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            let mut bash = std::process::Command::new("bash");
            let output = bash.args(["-ec", &format!("{PRELUDE}{script}")]).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{script}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        run(&format!("git init -q to; git init -q from; cd from; seq 9999 > n; git add n; git commit -qm n; {script}"));
        let [from, to] = ["from", "to"].map(|name| crate::open(&folder.path().join(name)).unwrap());
        let tip = from.refname_to_id("HEAD").unwrap();
        let sent =
            Transfer::plan(&Env::Process, &from, &to, tip).and_then(|plan| plan.send(&folder.path().join("scratch")));
        if sent.is_ok() {
            run(&format!(
                "cd to; git branch sent {tip}; git fsck --strict; [ ! -d ../from/.git/lfs ] || diff -r {{.,../from}}/.git/lfs"
            ));
        } else {
            assert_eq!(run("find to/.git -path '*/objects/*' -type f ! -name old.promisor"), "", "{script}");
        }
        assert_eq!(run("find to -name 'tmp_*'"), "", "{script}");
        sent.err().map(|error| error.to_string())
    }

    #[test]
    fn only_what_matches_its_hash_is_published() {
        let cases = [
            ("", None),
            ("git repack -qad", None),
            ("many", None),
            ("large", None),
            ("large; git repack -qad", None),
            ("lfs x", None),
            ("promise", None),
            ("cut_by $(loose HEAD:n) 4000", Some("is damaged")),
            ("cut_by $(loose HEAD:n) 2", Some("is damaged")),
            ("cut_by $(loose HEAD^{tree}) 20", Some("is damaged")),
            ("cut_by $(loose HEAD) 20", Some("is damaged")),
            ("f=$(loose HEAD:n); chmod u+w $f; echo more >> $f", Some("is damaged")),
            ("swap HEAD:n", Some("is damaged")),
            ("git repack -qad; spoil .git/objects/pack/*.pack 5000", Some("is damaged")),
            ("many; swap HEAD:n", Some("nothing was published")),
            ("many; cut_by $(loose HEAD:n) 4000", Some("nothing was published")),
            ("lfs y", Some("the LFS file")),
            ("promise; spoil $p 5000", Some("did not pass its check")),
        ];
        let is_right = |got: &Option<String>, wanted: Option<&str>| match (got, wanted) {
            (Some(got), Some(wanted)) => got.contains(wanted),
            (got, wanted) => got.is_none() && wanted.is_none(),
        };
        let outcomes = cases.iter().map(|(script, wanted)| (script, send_after(script), *wanted));
        let wrong: Vec<_> = outcomes.filter(|(_, got, wanted)| !is_right(got, *wanted)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
