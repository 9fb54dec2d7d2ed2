// Undo and redo restore git's state too.

import test from "ava";
import { commit, homeFor, inBothModes } from "./support/worktrees.mjs";

const act = (session, action, more) => session.must("worktree", { action, ...more });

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

inBothModes(test, "a commit is still the turn's after a kill and the user's git gc", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.bound();
  const look = () => home.sh("git rev-parse HEAD --symbolic-full-name HEAD; git status --porcelain; git branch --list side", session.workdir);
  const before = await look();
  await session.run(`git switch -qc side; ${commit("n")}`);
  await session.host.kill();
  await home.sh("git gc -q", session.workdir);
  await session.resume();
  await act(session, "undo");
  t.is(await look(), before);
});
