// Undo and redo restore git's state too.

import test from "ava";
import { put, read, tree } from "./support/home.mjs";
import { commit, homeFor, inBothModes, PRUNE } from "./support/worktrees.mjs";

const act = (session, action, more) => session.must("worktree", { action, ...more });
const LOOK = `git rev-parse HEAD --symbolic-full-name HEAD; git ls-files --stage; git stash list; git status | grep -v "'origin/\\|detached\\|any branch"
  git for-each-ref refs/heads | grep -v heads/opencode/ || true`;
const stateOf = async (home, { workdir }) => [tree(workdir), await home.sh(LOOK, workdir)];

/** What comes before the turn, and the turn. `theirs` is a branch of the user's that conflicts with a commit of `a`. */
const TURNS = {
  "staging": ["echo 1 > n; git add n; echo 2 > n", "git add n; git rm -q README.md; echo 3 > m; git add -N m"],
  "an amended commit": [commit("n"), "echo 2 > n; git commit -qa --amend -m better"],
  "a hard reset": [`${commit("n")}; echo 2 > n`, "git reset -q --hard HEAD~"],
  "a new branch": ["true", `git switch -qc $RANDOM$RANDOM; ${commit("n")}`],
  "a detached HEAD": ["true", `git switch -q --detach; ${commit("n")}`],
  "a merge of a colleague's work": ["true", "git merge -q theirs"],
  "a merge that stops": [commit("a", "mine"), "! git merge -q theirs"],
  "the end of a merge": [`${commit("a", "mine")}; ! git merge -q theirs`, "echo both > a; git commit -qam merged"],
  "a rebase that stops": [commit("a", "mine"), "! git rebase -q theirs"],
  "the end of a rebase": [`${commit("a", "mine")}; ! git rebase -q theirs`, "echo both > a; git add a; git rebase --continue"],
};
const IN_A_PRIVATE_ONE = {
  "a stash": ["echo 2 >> README.md", "git stash -q"],
  "a popped stash": ["echo 2 >> README.md; git stash -q", "git stash pop -q"],
  "a deleted branch": [`git switch -qc side; ${commit("n")}; git switch -q -`, "git branch -qD side"],
  "a reset that git then forgets": [`${commit("n")}; echo 2 > m; git add m; echo 3 > m`, `git reset -q --hard HEAD~; ${PRUNE}`],
};

inBothModes(test, "undo gives back the state before a turn, and redo the one after it", async (t, mode) => {
  const home = await homeFor(t, mode);
  await home.sh(`git switch -qc theirs; ${commit("a", "theirs")}; ${commit("b")}; git switch -q main`);
  const host = await home.start();
  for (const [kind, [first, second]] of Object.entries({ ...TURNS, ...(mode === "private" && IN_A_PRIVATE_ONE) })) {
    const session = await (await host.session()).switch();
    await session.run(first);
    await session.say();
    const before = await stateOf(home, session);
    await session.run(second);
    await session.say();
    const after = await stateOf(home, session);
    await act(session, "undo");
    t.deepEqual(await stateOf(home, session), before, `undo of ${kind}`);
    await home.sh(PRUNE, session.workdir);
    await act(session, "redo");
    t.deepEqual(await stateOf(home, session), after, `redo of ${kind}`);
    t.notRegex(await home.sh("git fsck --no-dangling 2>&1", session.workdir), /missing|broken/, kind);
    await session.idle();
  }
});

test("an undone commit leaves the plugin's branch in the main copy, and a redone one returns to it", async (t) => {
  const home = await homeFor(t, "private");
  for (const first of ["true", "git switch -qc side", "git switch -q main"]) {
    const session = await home.bound();
    await session.run(first);
    await session.say();
    await session.run(commit("n"));
    await session.say();
    await act(session, "undo");
    t.is(await home.sh(`git log -1 --format=%s ${session.branch}`), "initial", first);
    await act(session, "redo");
    await session.idle();
    t.is(await home.sh(`git log -1 --format=%s ${session.branch}`), "n", first);
  }
});

test("commits that were pushed or merged stay, with the colleague's files that they brought", async (t) => {
  const home = await homeFor(t, "private", { worktree: { allow_merge: true } });
  const session = await home.bound();
  await home.upstream({ theirs: "theirs\n" });
  await session.run(`git pull -q origin main; ${commit("pushed")}; git push -qu origin HEAD; ${commit("local")}`);
  await session.say();
  t.regex(await act(session, "undo"), /others' commits that stay: theirs\.\nThe commits up to \w+ were already pushed or merged/);
  t.is(await session.run("git log -1 --format=%s; git status --porcelain"), "pushed\n D pushed");

  await session.run("git checkout -q .");
  await session.say();
  await session.run(commit("landed"));
  await act(session, "merge");
  t.regex(await act(session, "undo"), /already pushed or merged/);
  t.is(await session.run("git log -1 --format=%s; git status --porcelain"), "landed\n D landed");
});

test("the user's commits and staged files stay", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  await session.run(commit("first"));
  await session.idle();
  await home.sh("echo mine > staged; git add staged", session.workdir);
  await act(session, "undo");
  t.is(await session.run("git log -1 --format=%s; git status --porcelain"), "initial\nA  staged");

  await session.say();
  await session.run("echo 2 > second; git add second; git commit -qm second second");
  await session.idle();
  await home.sh("git commit -qm mine", session.workdir);
  t.regex(await act(session, "undo"), /commits made then or since remain/);
  t.is(await session.run("git log -1 --format=%s; git status --porcelain"), "mine\n D second");
});

test("a submodule's commit is undone, and so is its deletion", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(`git submodule -q add ${await home.repo(`${home.tmp}/library`)} lib; git commit -qm lib`);
  const session = await home.bound();
  const before = await stateOf(home, session);
  for (const command of [`(cd lib; ${commit("n")}); git commit -qam lib`, "rm -rf lib"]) {
    await session.say();
    await session.run(command);
    await act(session, "undo");
    t.deepEqual(await stateOf(home, session), before, command);
  }
  put(session.workdir, { "lib/README.md": "edited\n" });
  t.is(await session.run("git status --porcelain"), "M lib");
  t.regex(read(`${session.workdir}/lib/.git`), /^gitdir: /);
});
