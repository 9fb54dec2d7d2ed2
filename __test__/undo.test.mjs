import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const files = { "a.txt": LINES, "dir/b.txt": LINES, ".gitignore": "*.log\n.env\n" };
const act = (session, action, more) => session.must("worktree", { action, ...more });

test("undo covers the shell, across processes, and ignored files too", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo staged > staged; git add staged; echo s >> a.txt; git stash -q -- a.txt");
  const git = () => home.sh("git for-each-ref; git rev-parse HEAD; git ls-files --stage; git stash list", session.workdir);
  const [before, gitBefore] = [tree(session.workdir), await git()];

  await session.say("Please rework the whole thing, and then tell me all about it in detail");
  await session.run("rm -r dir; ln -s a.txt dir; chmod 600 a.txt; printf 'x\\r\\n\\0' > 新; mkdir -p e/f; echo log > out.log");
  const after = tree(session.workdir);
  await session.resume();
  t.regex(await act(session, "checkpoints"), /#2 just now "Please rework the whole thing, and then tell me all": a.txt, dir, dir\/b.txt, out.log, 新\n#1 /);
  t.regex(await act(session, "undo"), /^Undid #2/);
  t.deepEqual(tree(session.workdir), before);
  t.is(await git(), gitBefore);
  await session.resume();
  await act(session, "redo");
  t.deepEqual(tree(session.workdir), after);
  t.is(await act(session, "redo"), "There is nothing to redo.");
});

test("a killed turn is undone up to its last sign of life", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo agent > a.txt");
  await session.host.kill();
  put(session.workdir, { "dir/b.txt": "user\n" });
  await session.resume();
  await act(session, "undo");
  t.deepEqual([read(`${session.workdir}/a.txt`), read(`${session.workdir}/dir/b.txt`)], [LINES, "user\n"]);

  // The command kills its own host, so it never reports its end.
  await session.say();
  await t.throwsAsync(session.bash(`echo half > half; kill -9 ${session.host.child.pid}`));
  await session.resume();
  t.regex(await act(session, "undo"), /: half\.$/);
});

test("a background job's log is the agent's, and a save beside it the user's", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  // One file is only ever open for a moment, and the other is named nowhere in the command.
  put(home.tmp, { server: `#!/bin/sh\nexec 3>>requests.txt\nwhile [ -e ${home.tmp}/server ]; do echo a >&3; echo b >> lines.log; sleep 0.02; done\n` });
  await session.run(`(while [ -e $TMPDIR/server ]; do echo c >> plain.txt; sleep 0.02; done) >/dev/null 2>&1 & $TMPDIR/server >/dev/null 2>&1 &
    until [ -s lines.log -a -s plain.txt ]; do sleep 0.01; done`);
  put(session.workdir, { "a.txt": "user\n" });
  await session.idle();
  const size = (name) => fs.statSync(`${session.workdir}/${name}`).size;
  for (const name of ["requests.txt", "lines.log", "plain.txt"]) for (const before = size(name); size(name) === before; ) await sleep(10);
  t.is((await session.say()).notes, "[opencode-relay] Since your last turn the user has changed: a.txt. Read a file before you edit it.");
  fs.rmSync(`${home.tmp}/server`);
  await session.run("while pgrep -f \"$TMPDIR/serve[r]\" >/dev/null; do sleep 0.02; done; sleep 0.1");
  await act(session, "undo");
  t.is(await home.sh("git status --porcelain --ignored", session.workdir), "M a.txt");
});
