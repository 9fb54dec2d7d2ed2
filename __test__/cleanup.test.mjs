// cleanup_worktrees frees disk and loses nothing.

import test from "ava";
import { spawn } from "node:child_process";
import fs from "node:fs";
import { cleanUp, homeFor, inBothModes, lineOf, turn } from "./support/worktrees.mjs";

async function worked(host, command) {
  const session = await (await host.session()).switch();
  await turn(session, command);
  return session;
}

inBothModes(test, "what is in use, locked or foreign is skipped, with the reason", async (t, mode) => {
  const home = await homeFor(t, mode);
  const host = await home.start();
  const [running, entered, locked] = [await home.bound(), await worked(host, "true"), await worked(host, "true")];
  const sleeper = spawn("sleep", ["600"], { cwd: `${entered.workdir}/src` });
  t.teardown(() => sleeper.kill());
  await home.sh("git worktree lock .", locked.workdir);
  await home.sh(`git worktree add -q '${home.worktrees}/app/by-hand'`);
  const reply = await cleanUp({ host });
  t.regex(lineOf(reply, running), /skipped, a turn is running/);
  t.regex(lineOf(reply, entered), new RegExp(`skipped, process ${sleeper.pid} is running`));
  t.regex(lineOf(reply, locked), /skipped, it is locked/);
  t.regex(lineOf(reply, { name: "by-hand" }), /skipped, the plugin did not make it/);
  await running.host.kill();
  t.regex(lineOf(await cleanUp({ host }), running), /removed/);
});

inBothModes(test, "end_of_session = cleanup is safe with a process for each message", async (t, mode) => {
  const home = await homeFor(t, mode, { worktree: { end_of_session: "cleanup" } });
  const session = await home.bound();
  for (const word of ["one", "two"]) {
    await session.run(`echo ${word} >> README.md`);
    await session.resume();
    t.false(fs.existsSync(session.workdir));
  }
  t.regex(await session.must("read", { filePath: "README.md" }), /2: one\n3: two/);
});
