import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const files = { "a.txt": LINES, "b.txt": LINES, "c.txt": LINES, ".gitignore": "*.log\n" };
const act = (session, action, more) => session.must("worktree", { action, ...more });
const state = async (home, { workdir }) => [tree(workdir), await home.sh("git rev-parse HEAD; git ls-files --stage; git stash list", workdir)];

test("status gives the counts, the conflicts and who else touches a file", async (t) => {
  const home = await makeHome(t, { files });
  const other = await (await home.session()).switch({ worktree: "other" });
  await other.run("echo x >> b.txt");
  const session = await (await home.session()).switch({ worktree: "mine" });
  t.is(await act(session, "status"), "app/mine on opencode/mine: 0 ahead of main, 0 behind.\nNo changes since the base.");

  await session.run("sed -i s/1/one/ a.txt; git mv c.txt d.txt; git commit -qam one; echo 10 >> b.txt; printf '\\0' > new.bin; touch x.log");
  await home.commit({ "a.txt": LINES.replace("1", "uno") });
  const before = await state(home, session);
  t.deepEqual((await act(session, "status")).split("\n"), [
    "app/mine on opencode/mine: 1 ahead of main, 1 behind, not pushed.",
    "4 files changed, +2 -1:",
    "M a.txt +1 -1",
    "M b.txt +1 -0 (uncommitted)",
    "R c.txt → d.txt +0 -0",
    "A new.bin (uncommitted)",
    "Would conflict with main in: a.txt.",
    "The worktree other also changes: b.txt.",
  ]);
  t.deepEqual(await state(home, session), before);
  await session.run("git push -qu origin HEAD");
  t.like((await session.host.api("worktree", { sessionId: session.id, action: "status" })).status, { isPushed: true, conflicts: ["a.txt"] });
});

test("status lists what git would commit when files and folders swap places, staged or not", async (t) => {
  const names = ["file", "folder/a", "folder/b", "deep/er/only", "deep.txt", "run", "link", "staged/x"];
  const home = await makeHome(t, { files: Object.fromEntries(names.map((name) => [name, `${name}\n`])) });
  const session = await home.bound();
  const steps = ["rm file; mkdir file; echo 1 > file/in", "rm -r folder; echo 2 > folder", "rm -r deep", "chmod +x run; ln -sf run link", "git rm -qr staged; mkdir -p 新/a; echo 3 > 新/a/b"];
  for (const step of steps) {
    await session.run(step);
    const report = await session.host.api("worktree", { sessionId: session.id, action: "status" });
    const wanted = await home.sh(`export GIT_INDEX_FILE=${home.root}/index; git read-tree HEAD; git add -A; git -c core.quotePath=false diff --cached --name-only`, session.workdir);
    t.deepEqual([...new Set(report.files)].sort(), wanted.split("\n").sort());
  }
});

test("status sees a squash merge", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo x >> a.txt; git commit -qam x");
  await session.idle();
  await home.sh(`git merge -q --squash ${session.branch}; git commit -qm squashed`);
  t.regex(await act(session, "status"), /behind, merged\./);
  t.notRegex(await session.must("list_project"), /worktrees/);
});

test("diff gives a summary, then lines on request, and nothing hidden", async (t) => {
  const home = await makeHome(t, { files, config: { guard: { deny_paths: ["**/*.key"] } } });
  const session = await home.bound();
  put(session.workdir, { "x.key": "secret\n" });
  await home.sh("git add x.key; git commit -qm key", session.workdir);
  await session.run("echo ten >> a.txt; echo new > 新.txt");
  t.notRegex(await act(session, "diff"), /ten/);
  t.regex(await act(session, "diff", { paths: ["a.txt"] }), /^diff --git a\/a.txt[^]*\+ten\n$/);
  const all = await act(session, "diff", { paths: ["."] });
  t.regex(all, /\+new/);
  t.notRegex(all, /secret/);
  t.regex((await session.call("worktree", { action: "diff", paths: ["b.txt"] })).output, /nothing has changed there/);
});

test("line endings and filters make no false changes", async (t) => {
  const home = await makeHome(t, { files });
  await home.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'");
  await home.commit({ ".gitattributes": "*.txt text eol=crlf\n*.rot filter=rot\n", "x.rot": "plain\n" });
  const session = await home.bound();
  t.regex(await act(session, "status"), /No changes/);
  await session.run("printf '10\\r\\n' >> a.txt");
  t.regex(await act(session, "status"), /1 file changed, \+1 -0/);
});

for (const git_dir of ["private", "shared"]) {
  test(`update keeps staged, unstaged and untracked work (${git_dir})`, async (t) => {
    const home = await makeHome(t, { files, config: { worktree: { git_dir } } });
    const session = await home.bound();
    await session.run("echo c >> c.txt; git commit -qam c; sed -i s/1/staged/ a.txt; git add a.txt; sed -i s/5/unstaged/ a.txt; echo new > new.txt");
    await session.must("read", { filePath: "a.txt" });
    const theirs = await home.upstream({ "a.txt": LINES.replace("9", "theirs"), "added.txt": "added\n" });
    const main = await home.mainCopy();

    t.regex(await act(session, "update"), /Brought in 1 commit from main, changing 2 files/);
    t.is(await session.run("git rev-parse HEAD^2"), theirs);
    t.is(await session.run("git status --porcelain; git diff --cached | grep '^+[a-z]'; git diff | grep '^+[a-z]'"), "MM a.txt\n?? new.txt\n+staged\n+unstaged");
    t.is(read(`${session.workdir}/a.txt`), "staged\n2\n3\n4\nunstaged\n6\n7\n8\ntheirs\n");
    t.deepEqual(await home.mainCopy(), main);
    t.regex(await act(session, "update"), /Already up to date/);
    await session.must("edit", { filePath: "a.txt", oldString: "2", newString: "two" });
    t.is((await session.say()).notes, "");
  });
}

test("a conflict changes nothing, unless it is to be left for resolving", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("sed -i s/1/mine/ a.txt; git commit -qam mine; sed -i s/9/draft/ b.txt");
  await home.upstream({ "a.txt": LINES.replace("1", "theirs"), "b.txt": LINES.replace("1", "theirs") });
  const before = await state(home, session);
  t.regex(await act(session, "update"), /conflicts with this work in: a.txt. Nothing was changed/);
  t.deepEqual(await state(home, session), before);

  t.regex(await act(session, "update", { leave_conflicts: true }), /conflicts in: a.txt/);
  t.is(await session.run("git status --porcelain"), "UU a.txt\nMM b.txt");
  t.regex(read(`${session.workdir}/a.txt`), /^<{7} HEAD\nmine\n={7}\ntheirs\n>{7} origin\/main\n/);
  await session.run("echo resolved > a.txt; git add a.txt; git commit -q --no-edit");
  t.is(await session.run("git rev-list --count --merges HEAD; git diff | grep '^+[a-z]'"), "1\n+draft");
});

test("uncommitted work that conflicts, and an ignored file in the way, stop an update", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo mine > new.txt; echo notes > keep.log");
  await home.upstream({ "new.txt": "theirs\n" });
  t.regex(await act(session, "update"), /conflicts with this work in: new.txt/);
  await act(session, "update", { leave_conflicts: true });
  t.regex(read(`${session.workdir}/new.txt`), /mine\n=+\ntheirs/);

  await session.run("git checkout -q new.txt");
  await home.upstream({ ".gitignore": "", "keep.log": "theirs\n" });
  t.regex((await session.call("worktree", { action: "update" })).output, /exist here, ignored.*: keep.log/);
  t.is(read(`${session.workdir}/keep.log`), "notes\n");
});

test("update works in a sparse, partial clone", async (t) => {
  const home = await makeHome(t, { files: { "in/a": LINES, "out/b": LINES } });
  await home.sh(`git -C ${home.origin} config uploadpack.allowFilter true; rm -rf app; git clone -q --sparse --filter=blob:none file://${home.origin} app; git -C app sparse-checkout set in`, home.workspace);
  const session = await home.bound();
  await session.run("sed -i s/1/mine/ in/a; git commit -qam mine; sed -i s/5/draft/ in/a");
  await home.upstream({ "in/a": LINES.replace("9", "theirs"), "out/b": "changed\n", "out/c": "new\n" });
  await act(session, "update");
  t.is(await session.run("git status --porcelain; ls; grep '[a-z]' in/a"), "M in/a\nin\nmine\ndraft\ntheirs");
});

test("merge is the agent's only where the project allows it", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo x >> a.txt; git commit -qam x");
  const main = await home.mainCopy();
  t.regex(await act(session, "merge"), /allow_merge = true[^]*git push -u origin HEAD[^]*git merge opencode\//);
  t.deepEqual(await home.mainCopy(), main);

  home.configure({ projects: { items: [{ id: "app", allow_merge: true }] } });
  await session.run("touch stray");
  t.regex(await act(session, "merge"), /not committed: stray/);
  await session.run("rm stray");
  put(home.main, { "a.txt": "in the way\n", "b.txt": "the user's draft\n" });
  t.regex(await act(session, "merge"), /main copy is not clean in files that the merge needs: a.txt\. /);
  await home.commit({ "a.txt": `${LINES}y\n` });
  t.regex(await act(session, "merge"), /conflicts with main in: a.txt/);

  await home.commit({ "a.txt": LINES });
  t.regex(await act(session, "merge"), /Merged 1 commit into main/);
  t.is(await home.sh("git status --porcelain; tail -1 a.txt; cat b.txt; git log -1 --format=%an"), "x\nthe user's draft\nTest");
  t.regex(await act(session, "merge"), /already has all/);
});

test("merge runs none of the agent's hooks, and leaves the user's other branch checked out", async (t) => {
  const home = await makeHome(t, { files, config: { worktree: { allow_merge: true } } });
  // From git 2.54, the config can name hooks too.
  await home.sh("git config core.hooksPath hooks; git config hook.a=b.event post-merge; git config hook.a=b.command hooks/post-merge");
  const session = await home.bound();
  put(session.workdir, { "hooks/post-merge": `#!/bin/sh\ntouch ${home.dir}/escaped\n` });
  await session.run("git add -A; git commit -qm hook");
  await act(session, "merge");
  t.is(read(`${home.dir}/escaped`), undefined);

  await home.sh("git switch -qc side");
  await session.run("echo x > x; git add x; git commit -qm x");
  await act(session, "merge");
  t.is(await home.sh("git branch --show-current; git show main:x; git status --porcelain"), "side\nx");
});

for (const [ours, theirs] of [["x.log/db", "x.log"], ["x.log", "x.log/new"]]) {
  test(`update does not replace the ignored ${ours} with ${theirs}`, async (t) => {
    const home = await makeHome(t, { files });
    const session = await home.bound();
    put(session.workdir, { [ours]: "precious\n" });
    await home.upstream({ ".gitignore": "", [theirs]: "theirs\n" });
    t.regex((await session.call("worktree", { action: "update" })).output, /exist here, ignored/);
    t.is(read(`${session.workdir}/${ours}`), "precious\n");
  });
}

test("leaving conflicts keeps other staged work and modes, and names a conflict that has no markers", async (t) => {
  const home = await makeHome(t, { files: { ...files, "d.bin": "\0" } });
  const session = await home.bound();
  await session.run("sed -i s/1/mine/ a.txt b.txt; git add a.txt b.txt; git show HEAD:b.txt > b.txt; printf '\\0m' > d.bin; chmod 600 c.txt");
  await home.upstream({ "a.txt": LINES.replace("1", "theirs"), "c.txt": "theirs\n", "d.bin": "\0t" });
  t.regex(await act(session, "update", { leave_conflicts: true }), /no markers.*: d.bin/);
  t.is(await session.run("git show :b.txt | head -1; stat -c %a c.txt"), "mine\n600");
});

test("merge takes neither one of the user's branches nor work with a dirty submodule", async (t) => {
  const home = await makeHome(t, { files, config: { worktree: { allow_merge: true } } });
  await home.sh(`git submodule -q add ${await home.repo(`${home.tmp}/library`)} lib; git commit -qm lib; git push -q
    git switch -qc draft; git commit -q --allow-empty -m draft; git switch -q main`);
  const session = await home.bound();
  await session.run("git commit -q --allow-empty -m mine; git checkout -q draft");
  t.regex(await act(session, "merge"), /not on this worktree's branch/);
  await session.run("git checkout -q -; echo x >> lib/README.md");
  t.regex(await act(session, "status"), /M lib \(uncommitted\)/);
  t.regex(await act(session, "merge"), /not committed: lib/);
});

test("status agrees with git on every kind of index, and honours attributes", async (t) => {
  const home = await makeHome(t, { files: { ".gitattributes": "*.lock -diff\n", "a.lock": "1\n", "d/a": "a\n", "d/e/b": "b\n", "d/z": "z\n" } });
  const session = await home.bound();
  await session.run("echo 2 >> a.lock; echo new > d/m; rm d/z; echo more >> d/e/b");
  for (const step of ["true", "git add d/e", "git update-index --index-version 4", "git add -N d/m", "git add d/m; git update-index --split-index"]) {
    await session.run(step);
    const lines = (await session.must("worktree", { action: "status" })).replaceAll(" (uncommitted)", "").split("\n").slice(2);
    t.deepEqual(lines, ["M a.lock", "M d/e/b +1 -0", "A d/m +1 -0", "D d/z +0 -1"], step);
  }
});

test("a diff that is too long once it is text is left out", async (t) => {
  const session = await (await makeHome(t)).bound();
  put(session.workdir, { "latin1.txt": Buffer.from(`${"\xe9".repeat(99)}\n`.repeat(200), "latin1") });
  t.is(await session.must("worktree", { action: "diff", paths: ["."] }), "Left out, as too long for one reply or hidden: latin1.txt.");
});

test("status, lists and update pass over large files, an unreadable folder and a repository with no commit", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("truncate -s 20M big.csv; git init -q inner; echo x > inner/x; mkdir closed; echo x > closed/x; chmod 0 closed; echo 10 >> a.txt");
  await home.commit({ "a.txt": LINES.replace("1", "theirs") });
  const objects = () => home.sh(`find ${home.worktrees}/.relay/app/worktrees/*/.git/objects .git/objects -type f | wc -l`);
  // The second kind of index is left to git.
  for (const step of ["true", "git update-index --split-index"]) {
    await session.run(step);
    const before = await objects();
    const lines = (await act(session, "status")).replaceAll(" (uncommitted)", "").split("\n").slice(2);
    t.deepEqual(lines.filter((line) => !line.includes("closed")), ["M a.txt +1 -0", "A big.csv", "A inner", "No conflict with main."], step);
    t.regex(await session.must("list_project"), /uncommitted files/);
    t.is(await objects(), before);
  }
  t.regex(await act(session, "update"), /Brought in 1 commit/);
  t.is(await session.run("git cat-file -e $(git hash-object big.csv) || echo absent"), "absent");
  t.regex(await act(session, "discard"), /^Discarded/);
});

test("a filter that is a script of the project's works for update and merge, with the attributes that arrive", async (t) => {
  const home = await makeHome(t, { files: { ...files, rot: "#!/bin/sh\ntr a-z n-za-m\n" }, config: { worktree: { allow_merge: true } } });
  await home.sh("git config filter.rot.clean ./rot; git config filter.rot.smudge ./rot; git config filter.rot.required true");
  const session = await home.bound();
  await home.commit({ ".gitattributes": "*.rot filter=rot\n", "x.rot": "plain\n" });
  await act(session, "update");
  await session.run("echo more >> x.rot; git commit -qam more");
  await act(session, "merge");
  t.is(await home.sh("cat x.rot; git show :x.rot; git status --porcelain"), "plain\nmore\ncynva\nzber");
});

test("a merge driver runs confined, also for a merge into the main copy", async (t) => {
  const home = await makeHome(t, { files: { ".gitattributes": "list merge=sorted\n", list: "a\n" }, config: { worktree: { allow_merge: true } } });
  await home.sh(`git config merge.sorted.driver 'touch ${home.main}/escaped; sort -u -o %A %A %B'`);
  const session = await home.bound();
  await session.run("echo c >> list; git commit -qam c");
  await home.commit({ list: "a\nb\n" });
  t.regex(await act(session, "status"), /No conflict/);
  await act(session, "merge");
  t.is(await home.sh("cat list; git status --porcelain"), "a\nb\nc");
});
