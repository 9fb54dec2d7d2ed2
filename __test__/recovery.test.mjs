// Faults, and what the predecessor left.

import test from "ava";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { put, read, tree } from "./support/home.mjs";
import { cleanUp, commit, entries, homeFor, inBothModes, lineOf, ownFolder, PRUNE, turn } from "./support/worktrees.mjs";

const ISOLATED = ["unshare", "--map-root-user", "--mount"];
const canMount = spawnSync(ISOLATED[0], [...ISOLATED.slice(1), "mount", "-t", "tmpfs", "none", "/var/tmp"]).status === 0;

inBothModes(canMount ? test : test.skip, "on a full disk a step fails cleanly, and works once there is room", async (t, mode) => {
  const home = await homeFor(t, mode, { files: { "README.md": "hi\n", ".gitignore": "*.o\n", big: "x".repeat(600_000) } });
  fs.mkdirSync(home.worktrees, { recursive: true });
  const session = await home.session({ prefix: [...ISOLATED, "sh", "-ec", 'mount -t tmpfs -o size=2m none "$0"; exec "$@"', home.worktrees] });
  const asUser = async (command) => (await session.host.ask("userCommand", { sessionID: "ses_user", command, workdir: home.worktrees })).output.trim();
  const leaveFree = (bytes) => asUser(`cat /dev/zero >> .filler 2>/dev/null; truncate -s -${bytes} .filler`);

  for (const bytes of [0, 8192, 20_000, 40_000, 300_000]) {
    await leaveFree(bytes);
    t.regex((await session.call("switch_project", { project_id: "app" })).output, /space/, `${bytes} bytes free`);
    t.is(await asUser("ls app .relay/app/worktrees 2>/dev/null | grep ses"), "");
    t.deepEqual(entries(`${home.main}/.git/worktrees`), []);
  }
  await asUser("rm .filler");
  await session.switch();
  await turn(session, `${commit("a")}; echo unsaved > work; head -c 50000 big > built.o`);

  // Cleanup is needed most when the disk is full.
  await leaveFree(0);
  t.regex(await cleanUp(session), /put away/);
  await leaveFree(100_000);
  t.regex((await session.bash("true")).output, /space/);
  await asUser("rm .filler");
  t.is(await session.run("cat work; git status --porcelain; wc -c < big"), "unsaved\n?? work\n600000");
});

inBothModes(test, "a worktree deleted by hand comes back with all that git knew", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo staged > s; git add s`);
  fs.rmSync(session.workdir, { recursive: true });
  t.regex(await cleanUp(session), /kept, its folder was deleted, but it still has/);
  t.regex((await session.say()).notes, /folder had been deleted/);
  t.is(await turn(session, "cat a s; git status --porcelain"), "a\nstaged\nA  s");

  await home.sh(mode === "private" ? `rm -rf '${home.worktrees}'` : `git worktree remove --force '${session.workdir}'`);
  t.notRegex(await cleanUp(session), /left as it is/);
  t.is(await session.run("cat a; git status --porcelain"), "a");
});

inBothModes(test, "a git directory that was deleted is made again under the files", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo edit >> a`);
  fs.rmSync(mode === "private" ? `${ownFolder(home, session)}/.git` : `${home.main}/.git/worktrees`, { recursive: true });
  t.regex(await cleanUp(session), /skipped, its git directory is gone/);
  t.is(await session.run("git status --porcelain; git log -1 --format=%s"), "M a\na");
});

inBothModes(test, "a main copy that was moved is followed", async (t, mode) => {
  const home = await homeFor(t, mode);
  const [session, moved] = [await home.bound(), `${home.dir}/elsewhere`];
  await turn(session, `${commit("a")}; echo x > work`);
  fs.renameSync(home.main, moved);
  t.regex((await session.say()).notes, /main copy of `app` cannot be opened.*If it was moved/);
  await session.idle();
  t.notRegex(await cleanUp(session), /removed/);
  t.deepEqual(entries(home.workspace), []);

  if (mode === "private") home.configure({ projects: { items: [{ id: "app", repo_path: moved }] } });
  else await session.must("register_project", { dir: moved, id: "app", move: false });
  const head = await turn(session, "git add work; git commit -qm work; git rev-parse HEAD");
  t.is(await home.sh(`git rev-parse ${session.branch}`, moved), head);
});

test("a rewind and gc in the main copy, or its deletion, costs a worktree nothing", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(commit("base"));
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo stashed >> a; git stash -q; echo staged >> a; git add a`);
  const look = "git fsck --no-dangling 2>/dev/null; cat base; git show stash:a :a";
  const before = await turn(session, look);
  await home.sh(`git reset -q --hard HEAD~; git branch -qD ${session.branch}; ${PRUNE}`);
  await cleanUp(session);
  t.is(await turn(session, look), before);
  t.is(await home.sh(`git show ${session.branch}:base; cd ..; rm -rf app`), "base");
  t.regex(await cleanUp(session), /put away.*the main copy is gone/);
  t.is(await turn(session, look), before);
});

inBothModes(test, "work that is put away survives a fresh clone in the main copy's place", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo staged > s; git add s`);
  const before = tree(session.workdir);
  await cleanUp(session);
  await home.sh(`cd ..; rm -rf app; git clone -q '${home.origin}' app`);
  await turn(session, "git status");
  t.deepEqual(tree(session.workdir), before);
});

inBothModes(test, "worktrees go on after their root was moved and the store deleted", async (t, mode) => {
  const home = await homeFor(t, mode);
  await home.repo(`${home.tmp}/lib`);
  await home.sh(`git submodule -q add '${home.tmp}/lib'; git commit -qm lib`);
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo edit >> lib/README.md`);
  await session.must("leave_project");
  await home.sh(`mv '${home.worktrees}' ~/moved; rm -rf ~/moved/.relay/app/store`);
  home.configure({ paths: { worktree_root: "~/moved" } });
  await session.switch();
  t.is(await session.run("git log --format=%s; git status --porcelain; git -C lib diff --name-only"), "a\nlib\ninitial\n M lib\nREADME.md");
});

inBothModes(test, "a damaged record is made again, in place or put away", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  await turn(session, `${commit("a")}; echo x > work`);
  const [before, record] = [tree(session.workdir), `${ownFolder(home, session)}/record.json`];
  for (const damage of ["", "[1", '{"version":1}']) {
    fs.writeFileSync(record, damage);
    t.regex(await cleanUp(session), /put away/, damage);
    fs.writeFileSync(record, damage);
    const head = await turn(session, "git commit -q --allow-empty -m more; git rev-parse HEAD");
    t.is(await home.sh(`git rev-parse ${session.branch}`), head);
    t.deepEqual(tree(session.workdir), before);
  }
  fs.writeFileSync(record, '{"version":99}');
  t.regex(await cleanUp(session), /skipped.*Upgrade the plugin/);
});

test("work is not taken for merged because the user was looking at it when its record was made again", async (t) => {
  const home = await homeFor(t, "private");
  for (const [look, lose] of [["", "record.json"], ["--detach", "record.json"], ["", ""]]) {
    const session = await home.bound();
    await turn(session, commit("a", session.name));
    await home.sh(`git switch -q ${look} ${session.branch}; rm -r '${ownFolder(home, session)}/${lose}' ${lose ? "" : `'${session.workdir}'`}`);
    await turn(session, "true");
    await home.sh("git switch -q main");
    t.regex(lineOf(await cleanUp(session), session), /put away.*commits on/);
    await home.sh(`git merge -q -X theirs ${session.branch}`);
    t.regex(lineOf(await cleanUp(session), session), /removed with its branch, merged/);
  }
});

inBothModes(test, "a removal that was cut off is finished", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  await session.idle();
  const lock = `.git/refs/heads/${session.branch}.lock`;
  await home.sh(`mkdir ${lock}; touch -d yesterday ${lock}`);
  t.regex(await cleanUp(session), /skipped/);
  await home.sh(`rmdir ${lock}`);
  t.regex(await cleanUp(session), /removed/);
  t.is(await home.sh("git branch --list 'opencode/*'; git worktree list | tail -n +2"), "");
});

inBothModes(test, "the user's git never meets a lock of the plugin's", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  let isDone = false;
  const stageAndCommit = "for n in $(seq 15); do echo $n > n; git add n; git commit -qm $n; git config a.b $n; git branch -f b; done";
  const user = Promise.all([home.sh(stageAndCommit), home.sh(stageAndCommit.replace("git config a.b $n; git branch -f b; ", ""), session.workdir)]);
  const finished = user.finally(() => (isDone = true));
  finished.catch(() => {});
  do {
    await session.switch();
    await session.idle();
  } while (!isDone);
  await finished;
  t.is(await home.sh(`find .git '${home.worktrees}' -name '*.lock'`), "");
});

test("the predecessor's sessions, projects and linked worktrees carry on", async (t) => {
  const home = await homeFor(t, "private", { empty: true });
  const main = await home.repo(`${home.dir}/code/app`);
  const host = await home.start();
  const [bound, left] = [await host.session(), await host.session()];
  for (const session of [bound, left]) {
    session.name = session.id.replace("_", "");
    session.workdir = `${home.worktrees}/app/${session.name}`;
    await home.sh(`git worktree add -q -b opencode/${session.name} '${session.workdir}'; cd '${session.workdir}'; echo staged > s; git add s; echo edit >> s`, main);
  }
  const binding = { project_id: "app", project_name: "App", workdir: bound.workdir, worktree_branch: `opencode/${bound.name}`, env: { KEPT: "yes" } };
  put(home.state, { "projects.json": JSON.stringify([{ id: "app", name: "App", repo_path: main }]), [`${bound.name}.json`]: JSON.stringify(binding) });

  t.is(await bound.run("echo $KEPT; git commit -qm s; git status --porcelain"), "yes\n M s");
  t.is(await home.sh(`git show opencode/${bound.name}:s`, main), "staged");
  t.regex(lineOf(await cleanUp(left), left), /put away/);
  await left.switch();
  t.is(await left.run("git status --porcelain"), "AM s");
  t.is(read(`${left.workdir}/s`), "staged\nedit\n");
});

test("the locks of a git that was killed while deleting a branch go with the next turn in the project", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  await session.host.stop();
  const cleaner = await home.session();
  const [git, locks] = [await home.sh("command -v git"), `packed-refs.lock packed-refs.new refs/heads/${session.branch}.lock`];
  const dying = `case "$*" in *update-ref*" -d "*) cd '${home.main}/.git'; touch ${locks}; kill -9 ${cleaner.host.child.pid}; exit 1;; esac`;
  put(home.bin, { git: `#!/bin/sh\n${dying}\nexec '${git}' "$@"\n` });
  fs.chmodSync(`${home.bin}/git`, 0o755);
  await t.throwsAsync(cleaner.call("cleanup_worktrees"));
  fs.rmSync(`${home.bin}/git`);
  await home.bound();
  t.is(await home.sh(`find .git -name '*.lock' -o -name '*.new'; git branch --list ${session.branch}`), "");
});
