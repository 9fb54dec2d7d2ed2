import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";
import { seeded } from "./support/random.mjs";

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

test("undo steps back turn by turn, or to a checkpoint", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  const text = () => read(`${session.workdir}/n`);
  for (const n of [1, 2, 3]) {
    await session.say(`turn ${n}`);
    await session.run(`echo ${n} > n; git add n; git commit -qm ${n}`);
    await session.say("a turn that only reads");
    await session.run("cat n; git status");
  }
  t.regex(await act(session, "undo"), /"turn 3": n\.\nHEAD is now on opencode/);
  await act(session, "undo");
  t.is(text(), "1\n");
  for (const wanted of ["2\n", "3\n"]) t.is(await act(session, "redo").then(text), wanted);
  await act(session, "undo", { checkpoint: 1 });
  t.is(text(), undefined);
  t.is(await act(session, "undo"), "There is nothing to undo.");
  t.regex((await session.call("worktree", { action: "undo", checkpoint: 99 })).output, /no checkpoint of that number/);
  t.is(await session.run("git log -1 --format=%s"), "initial");
});

test("undo spares the user's changes, and loses neither side where they meet", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  const { workdir } = session;
  await session.run("sed -i s/1/agent/ a.txt dir/b.txt; mkdir new; echo x > new/x; echo y > new/y");
  await session.idle();
  put(workdir, { "a.txt": "agent\n2\n3\n4\n5\n6\n7\n8\nuser\n", "dir/b.txt": LINES.replace("1", "both"), "new/mine": "mine", "new/y": "user\n" });

  const reply = await act(session, "undo");
  t.regex(reply, /same lines since, so these are left as they are: dir\/b.txt, new\/y/);
  t.is(read(`${workdir}/a.txt`), LINES.replace("9", "user"));
  t.is(read(`${workdir}/dir/b.txt`), LINES.replace("1", "both"));
  t.is(await session.run(`cat ${/versions are in (.*)\.$/.exec(reply)[1]}/dir/b.txt`), LINES.trim());
  t.deepEqual(fs.readdirSync(`${workdir}/new`).sort(), ["mine", "y"]);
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

test("a file that a turn stops ignoring is not the turn's to delete, and a forced one is covered", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  put(session.workdir, { ".env": "KEY=1\n", "forced.log": "one\n" });
  await session.say();
  await session.run("git add -f forced.log; echo '*.log' > .gitignore");
  await session.say();
  await session.run("cat forced.log");
  await session.run("echo two > forced.log");
  await act(session, "undo", { checkpoint: 1 });
  t.deepEqual([".env", "forced.log", ".gitignore"].map((name) => read(`${session.workdir}/${name}`)), ["KEY=1\n", "one\n", files[".gitignore"]]);
});

test("a file too large to keep is named, and never deleted", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.run("truncate -s 40M big.bin; echo x > small");
  await session.say();
  t.regex(await act(session, "checkpoints"), /too large to keep \(over 32 MB\): big.bin/);
  t.regex(await act(session, "undo"), /: small\.\nLeft as they are, being too large to keep \(over 32 MB\): big.bin/);
  t.true(fs.existsSync(`${session.workdir}/big.bin`));
});

test("filtered files, line endings and submodules come back as they were on disk", async (t) => {
  const home = await makeHome(t, { files });
  const library = await home.repo(`${home.tmp}/library`);
  await home.sh(`git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; git submodule -q add ${library} lib`);
  await home.commit({ ".gitattributes": "*.txt text eol=crlf\n*.rot filter=rot\n", "x.rot": "plain\n" });
  const session = await home.bound();
  const before = tree(session.workdir);
  await session.run("echo changed | tee x.rot a.txt lib/src/a.txt");
  await act(session, "undo");
  t.deepEqual(tree(session.workdir), before);
});

test("checkpoints are bounded in number", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  for (let turn = 1; turn <= 61; turn++) {
    await session.say();
    await session.must("write", { filePath: "n", content: `${turn}` });
  }
  await session.say();
  t.regex(await act(session, "checkpoints"), /back to #12$/);
  t.is(fs.readdirSync(`${home.worktrees}/.relay/app/worktrees/${session.name}/checkpoints/contents`).filter((name) => name.length === 40).length, 51);
  await act(session, "undo", { checkpoint: 12 });
  t.is(read(`${session.workdir}/n`), "11");
});

test("undo then redo restores any tree exactly", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const { below, pick } = seeded(5);
  const anyPath = () => Buffer.concat([Buffer.from(session.workdir), ...Array.from({ length: 1 + below(3) }, () => pick([...["/a", "/b", "/src", "/中 文"].map((name) => Buffer.from(name)), Buffer.from([0x2f, 0xff])]))]);
  const changes = [
    (path) => fs.writeFileSync(path, pick(["", "a\n", "a\r\nb", "\0\xff", "a\nb\nc\n"]), "latin1"),
    (path) => fs.mkdirSync(path),
    (path) => fs.symlinkSync(pick(["nowhere", "missing/too"]), path),
    (path) => fs.rmSync(path, { recursive: true }),
    (path) => fs.renameSync(path, anyPath()),
    (path) => fs.chmodSync(path, fs.statSync(path).isDirectory() ? pick([0o700, 0o755]) : pick([0o600, 0o644, 0o755, 0o444])),
  ];
  for (let round = 0; round < 40; round++) {
    await session.say();
    const before = tree(session.workdir);
    // Whatever changes while a command runs is the turn's.
    const command = session.run("touch $TMPDIR/begun; until rm $TMPDIR/over 2>/dev/null; do sleep 0.01; done; rm $TMPDIR/begun");
    while (!fs.existsSync(`${home.tmp}/begun`)) await sleep(5);
    for (let step = 0; step < 40; step++) {
      try {
        pick(changes)(anyPath());
      } catch {
        // Many random changes make no sense in the tree as it is.
      }
    }
    put(home.tmp, { over: "" });
    await command;
    const after = tree(session.workdir);
    if (JSON.stringify(after) === JSON.stringify(before)) continue;
    await session.say();
    await act(session, "undo");
    t.deepEqual(tree(session.workdir), before, `undo in round ${round}`);
    await act(session, "redo");
    t.deepEqual(tree(session.workdir), after, `redo in round ${round}`);
  }
});

test("what the user saves between two calls is not the turn's", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.say();
  for (const filePath of ["a.txt", "dir/b.txt"]) await session.must("edit", { filePath, oldString: "1", newString: "agent" });
  put(session.workdir, { "mine.txt": "mine\n", "dir/b.txt": "agent, then the user\n" });
  t.regex((await session.say()).notes, /changed: dir\/b.txt, mine.txt/);
  t.regex(await act(session, "undo"), /: a.txt\.\nConflict.*dir\/b.txt/);
  t.deepEqual(["a.txt", "mine.txt", "dir/b.txt"].map((name) => read(`${session.workdir}/${name}`)), [LINES, "mine\n", "agent, then the user\n"]);
});

test("undo takes back the renaming of an ignored file, and covers a script named like a reading program", async (t) => {
  const session = await (await makeHome(t, { files: { ...files, "scripts/test": "#!/bin/sh\nmv .env env.old; echo x > a.txt\n" } })).bound();
  put(session.workdir, { ".env": "KEY=1\n" });
  await session.say();
  await session.run("scripts/test");
  await act(session, "undo");
  t.deepEqual([".env", "env.old", "a.txt"].map((name) => read(`${session.workdir}/${name}`)), ["KEY=1\n", undefined, LINES]);
});

test("copies are private, and what is not covered is named with its reason", async (t) => {
  const home = await makeHome(t, { files: { ...files, ".gitignore": ".env\nnode_modules\ndata\n" } });
  const session = await home.bound();
  await session.run("echo KEY=1 > .env; mkdir -p node_modules/a data; echo 1 > node_modules/a/index.js; cd data; seq 5001 | xargs touch");
  await session.say();
  await session.must("edit", { filePath: "node_modules/a/index.js", oldString: "1", newString: "2" });
  await session.run("rm .env data/1");
  const reply = await act(session, "undo");
  t.regex(reply, /: \.env\.\n.*being dependencies or build output: node_modules\/a\/index.js\.\n.*being ignored folders of over 5000 files: data\.$/);
  t.is(await home.sh(`find ${home.worktrees}/.relay/app/worktrees/${session.name}/checkpoints/contents -type f ! -perm 600`), "");
});

test("a copy that is damaged is named, and its file is left", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo one > new");
  await session.say();
  await session.run("echo two | tee new a.txt");
  await session.idle();
  await home.sh("grep -lx one * | xargs truncate -s 1", `${home.worktrees}/.relay/app/worktrees/${session.name}/checkpoints/contents`);
  t.regex(await act(session, "undo"), /: a.txt\.\n.*being without a sound copy: new\.$/);
  t.is(read(`${session.workdir}/new`), "two\n");
});

test("a deleted repository comes back whole, and one that the user has committed in stays whole", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("git init -q inner; cd inner; git commit -q --allow-empty -m one");
  await session.say();
  await session.run("rm -rf inner");
  t.regex(await act(session, "undo"), /: inner\/.git\.$/);
  await session.idle();
  await home.sh("git commit -q --allow-empty -m two", `${session.workdir}/inner`);
  t.regex(await act(session, "undo"), /left as they are: inner\/.git/);
  t.is(await home.sh("git fsck; git log --format=%s", `${session.workdir}/inner`), "two\none");
});

test("what the user saves in a turn survives its undo, even if the agent goes on in that file", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.run("sed -i s/1/first/ a.txt");
  fs.appendFileSync(`${session.workdir}/a.txt`, "user\n");
  await session.must("read", { filePath: "a.txt" });
  await session.must("edit", { filePath: "a.txt", oldString: "4", newString: "second" });
  await act(session, "undo");
  t.is(read(`${session.workdir}/a.txt`), `${LINES}user\n`);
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
