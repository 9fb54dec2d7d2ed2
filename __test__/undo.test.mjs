import fs from "node:fs";
import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";
import { seeded } from "./support/random.mjs";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const files = { "a.txt": LINES, "dir/b.txt": LINES, ".gitignore": "*.log\n.env\n" };
const act = (session, action, more) => session.must("worktree", { action, ...more });

test("undo covers the shell, across processes, and touches no git state and no ignored file", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("echo staged > staged; git add staged; echo s >> a.txt; git stash -q -- a.txt");
  const git = () => home.sh("git for-each-ref; git rev-parse HEAD; git ls-files --stage; git stash list", session.workdir);
  const [before, gitBefore] = [tree(session.workdir), await git()];

  await session.say("Please rework the whole thing, and then tell me all about it in detail");
  await session.run("rm -r dir; ln -s a.txt dir; chmod 600 a.txt; printf 'x\\r\\n\\0' > 新; mkdir -p e/f; echo log > out.log");
  const after = tree(session.workdir);
  await session.resume();
  t.regex(await act(session, "checkpoints"), /#2 just now "Please rework the whole thing, and then tell me all": a.txt, dir, dir\/b.txt, 新\n#1 /);
  t.regex(await act(session, "undo"), /^Undid #2/);
  t.deepEqual(tree(session.workdir), { ...before, "out.log": after["out.log"] });
  t.is(await git(), gitBefore);
  await session.resume();
  await act(session, "redo");
  t.deepEqual(tree(session.workdir), after);
  t.is(await act(session, "redo"), "There is nothing to redo.");
});

test("undo steps back turn by turn, or to a checkpoint, and says that commits remain", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  const text = () => read(`${session.workdir}/n`);
  for (const n of [1, 2, 3]) {
    await session.say(`turn ${n}`);
    await session.run(`echo ${n} > n; git add n; git commit -qm ${n}`);
    await session.say("a turn that only reads");
    await session.run("cat n; git status");
  }
  t.regex(await act(session, "undo"), /"turn 3"[^]*commits made then or since remain/);
  await act(session, "undo");
  t.is(text(), "1\n");
  for (const wanted of ["2\n", "3\n"]) t.is(await act(session, "redo").then(text), wanted);
  await act(session, "undo", { checkpoint: 1 });
  t.is(text(), undefined);
  t.is(await act(session, "undo"), "There is nothing to undo.");
  t.regex((await session.call("worktree", { action: "undo", checkpoint: 99 })).output, /no checkpoint of that number/);
  t.is(await session.run("git log -1 --format=%s"), "3");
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
  await session.run("echo two > forced.log");
  await act(session, "undo", { checkpoint: 1 });
  t.deepEqual([".env", "forced.log", ".gitignore"].map((name) => read(`${session.workdir}/${name}`)), ["KEY=1\n", "one\n", files[".gitignore"]]);
});

test("a file too large to keep is named, and never deleted", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.run("truncate -s 40M big.bin; echo x > small");
  await session.say();
  t.regex(await act(session, "checkpoints"), /too large to keep: big.bin/);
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
  const session = await (await makeHome(t)).bound();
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
    // With a job in the background, whatever changes is the turn's.
    await session.run("touch -c nothing &");
    for (let step = 0; step < 40; step++) {
      try {
        pick(changes)(anyPath());
      } catch {
        // Many random changes make no sense in the tree as it is.
      }
    }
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

test("undo keeps an ignored file that the turn renamed, and covers a script named like a reading program", async (t) => {
  const session = await (await makeHome(t, { files: { ...files, "scripts/test": "#!/bin/sh\nmv .env env.old; echo x > a.txt\n" } })).bound();
  put(session.workdir, { ".env": "KEY=1\n" });
  await session.say();
  await session.run("scripts/test");
  await act(session, "undo");
  t.deepEqual([read(`${session.workdir}/env.old`), read(`${session.workdir}/a.txt`)], ["KEY=1\n", LINES]);
});
