// cleanup_worktrees frees disk and loses nothing.

import test from "ava";
import { spawn } from "node:child_process";
import fs from "node:fs";
import { put, read, tree } from "./support/home.mjs";
import { cleanUp, commit, entries, homeFor, inBothModes, lineOf, ownFolder, PRUNE, turn } from "./support/worktrees.mjs";

async function worked(host, command) {
  const session = await (await host.session()).switch();
  await turn(session, command);
  return session;
}

inBothModes(test, "merged and unused worktrees go with their branches, also after the base has moved on", async (t, mode) => {
  const home = await homeFor(t, mode, { files: { ".gitignore": "node_modules\n" } });
  const host = await home.start();
  const two = (name) => worked(host, `${commit(name, "one")}; ${commit(name, "two")}`);
  const [plain, squashed, rebased, partly] = [await two("a"), await two("b"), await two("c"), await two("d")];
  const unused = await worked(host, "mkdir node_modules; touch node_modules/x");
  await home.sh(`${commit("ahead")}; git merge -q ${plain.branch}; git merge -q --squash ${squashed.branch}; git commit -qm squash
    git cherry-pick ${rebased.branch}~ ${rebased.branch} ${partly.branch}~; ${commit("b", "later")}; ${commit("c", "later")}`);
  const [before, reply] = [await home.mainCopy(), await cleanUp(unused)];

  for (const session of [plain, squashed, rebased]) t.regex(lineOf(reply, session), /removed with its branch, merged; .* freed/);
  t.regex(lineOf(reply, unused), /removed with its branch, unused/);
  t.regex(lineOf(reply, partly), /put away/);
  t.regex(reply, /Pruned 4 session records/);
  t.is(await home.sh("git branch --list 'opencode/*' --format='%(refname:short)'"), partly.branch);
  t.deepEqual(entries(home.state).filter((name) => name.startsWith("ses") && name.endsWith(".json")), [`${partly.name}.json`]);
  t.deepEqual(await home.mainCopy(), before);

  // A pruned session that does come back is not at large in HOME.
  t.regex((await plain.say()).notes, /had been removed, so it has a new one/);
  t.is(await plain.run("pwd; cat a"), `${plain.workdir}\ntwo`);
});

test("a squash merge on the remote counts once it is fetched", async (t) => {
  const home = await homeFor(t, "private");
  const session = await worked(await home.start(), `git switch -qc topic; ${commit("a")}; git push -qu origin topic`);
  await home.upstream({ a: "a\n" });
  await home.sh("git fetch -q");
  t.regex(await cleanUp(session), /removed with its branch, merged/);
});

test("a branch that the user has rewritten is not taken for the agent's work", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(`git switch -qc theirs; ${commit("a")}; git switch -q main`);
  const session = await worked(await home.start(), "true");
  await home.sh("git switch -q theirs; git commit -q --amend -m better; git switch -q main");
  await turn(session, "true");
  t.regex(await cleanUp(session), /removed with its branch, unused/);
});

const WORK = {
  "a commit on another branch": `git switch -qc side; ${commit("a")}; git switch -q -`,
  "a commit left on a detached HEAD": `git switch -q --detach; ${commit("a")}; git switch -q -`,
  "a stash": "echo x >> README.md; git stash -q",
  "a tag": `${commit("a")}; git tag mine; git reset -q --hard HEAD~`,
  "a staged file that is not on disk": "echo x > a; git add a; rm a",
  "a deleted file": "rm README.md",
  "a changed mode": "chmod +x README.md",
  "an edit that git status hides": "git update-index --assume-unchanged README.md; echo x >> README.md",
  "an ignored file": "echo x > notes.log",
  "a file that a rule spares in build output": "mkdir dist; echo x > dist/keep",
  "a repository among the dependencies": `mkdir -p node_modules/a; cd node_modules/a; git init -q; ${commit("a")}`,
  "a script beside a virtual environment's files": "mkdir lab; cd lab; touch pyvenv.cfg; echo '*' > .gitignore; echo x > mine.py",
  "a submodule that the agent added": `git init -q $TMPDIR/lib; (cd $TMPDIR/lib; ${commit("a")}); git submodule -q add $TMPDIR/lib; cd lib; ${commit("b")}`,
  "a conflict": `git switch -q --detach; ${commit("a", "1")}; one=$(git rev-parse HEAD); git switch -q -; ${commit("a", "2")}; ! git merge -q $one`,
};

inBothModes(test, "each kind of work is put away, and comes back as it was", async (t, mode) => {
  const home = await homeFor(t, mode, { files: { "README.md": "hi\n", "package.json": "{}", ".gitignore": "*.log\nnode_modules\ndist/*\n!dist/keep\n" } });
  const [host, cases] = [await home.start(), []];
  const look = "git status --porcelain; git ls-files --stage -v; git log -g --format=%H; git for-each-ref refs/heads/side refs/tags refs/stash";
  // In a shared git directory these are the main copy's, and outlast the worktree.
  const isOwn = ([kind]) => mode === "private" || !/another branch|stash|tag$/.test(kind);
  for (const [kind, command] of Object.entries(WORK).filter(isOwn)) {
    const session = await worked(host, command);
    cases.push({ kind, session, state: await turn(session, look), files: tree(session.workdir) });
  }
  const reply = await cleanUp({ host });
  await home.sh(`git worktree prune; ${mode === "private" ? PRUNE : "git gc -q --prune=now"}`);
  for (const { kind, session, state, files } of cases) {
    t.regex(lineOf(reply, session), /put away, .* freed; saved \w/, kind);
    t.false(fs.existsSync(session.workdir), kind);
    t.is(await turn(session, look), state, kind);
    t.deepEqual(tree(session.workdir), files, kind);
  }
});

inBothModes(test, "dry_run says the same and changes nothing, and only build output is gone after the return", async (t, mode) => {
  const files = { "a.txt": "a\n", "b.txt": "b\n", "dir/c": "c\n", "package.json": "{}", ".gitattributes": "*.txt text\n", ".gitignore": ".env\nnode_modules\n" };
  const home = await homeFor(t, mode, { files });
  const host = await home.start();
  const session = await worked(host, `printf 'a\\r\\n' > a.txt; chmod 640 b.txt; chmod 750 dir; mkdir empty; ln -s /no/where link
    echo x > $'caf\\xe9'; echo TOKEN=1 > .env; echo staged > s; git add s; echo unstaged >> s`);
  const before = tree(session.workdir);
  await turn(session, "mkdir node_modules; head -c 2000000 /dev/zero > node_modules/big");
  await worked(host, "true");

  const everything = () => home.sh(`find '${home.worktrees}' '${home.main}' '${home.state}'/*.json -printf '%p %s %T@ %C@\\n' | sort`);
  const [untouched, dry] = [await everything(), await cleanUp(session, { dry_run: true })];
  t.is(await everything(), untouched);
  const real = await cleanUp(session);
  t.is(dry.replace(/^Dry run.*\n/, ""), real);
  t.regex(lineOf(real, session), /put away, (1\.9|2(\.0)?) Mi?B freed; saved 2 changed files \(a.txt, s\), 2 untracked.*1 ignored file \(.env\)/);
  t.regex(await cleanUp(session), /kept, put away earlier/);

  await session.switch();
  t.deepEqual(tree(session.workdir), before);
  t.is(await session.run("git show :s; git cat-file -e $(git hash-object .env) || echo absent"), "staged\nabsent");
});

test("a return that was cut off is finished, even after another cleanup", async (t) => {
  const home = await homeFor(t, "private");
  const session = await worked(await home.start(), "echo x > work");
  const [before, own] = [tree(session.workdir), ownFolder(home, session)];
  await cleanUp(session);
  // As a kill leaves it while putting away, with src/a.txt not yet deleted, and another while coming back.
  put(own, { "shelf/src/a.txt": "alpha\n", "shelf/README.md": "# a", "shelf.returning": "644 stored\tREADME.md\0" });
  put(`${own}/.git/worktrees/${session.name}`, { "index.lock": "" });
  await cleanUp(session);
  t.is(await session.run("git add -n work"), "add 'work'");
  t.deepEqual(tree(session.workdir), before);
});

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

test("staleness follows real activity, the user's included", async (t) => {
  const home = await homeFor(t, "private", { worktree: { stale_days: 7 } });
  const host = await home.start();
  const sessions = [];
  for (let n = 0; n < 4; n++) sessions.push(await worked(host, "true"));
  const [old, edited, committed, used] = sessions;
  await home.sh(`find '${home.worktrees}' -exec touch -h -d '8 days ago' {} +`);
  await home.sh("echo more >> src/a.txt", edited.workdir);
  await home.sh("git commit -q --allow-empty -m mine", committed.workdir);
  await home.sh("git status", old.workdir);
  await turn(used, "true");
  const reply = await cleanUp(old);
  t.regex(lineOf(reply, old), /removed/);
  for (const session of [edited, committed, used]) t.regex(lineOf(reply, session), /kept, last used just now/);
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

test("the store is trimmed after the main copy's gc, and worktrees keep what they need", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(`head -c 1000000 /dev/urandom | git hash-object -w --stdin; git switch -qc doomed; ${commit("needed")}; git switch -q main`);
  const session = await worked(await home.start(), "git checkout -q doomed -- needed; git branch -qD doomed");
  await home.sh(`git branch -qD doomed; ${PRUNE}`);
  t.regex(await cleanUp(session), /Freed (9\d\d|1).* of old git objects/);
  t.is(await turn(session, "git fsck --no-dangling 2>/dev/null; git show :needed; git reset -q --hard"), "needed");
  t.regex(await cleanUp(session), /removed/);
  t.is(read(`${home.worktrees}/.relay/app/store/objects`), undefined);
});

inBothModes(test, "the tip of a removed worktree can be had for 30 days", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await worked(await home.start(), commit("a"));
  await home.sh(`git merge -q --squash ${session.branch}; git commit -qm squash`);
  const [, command] = /removed with its branch, merged; for 30 days, `(.*)` in the main copy/.exec(await cleanUp(session));
  t.is(await home.sh(`${PRUNE}; ${command}; git log -1 --format=%s NAME`), "a");
  const kept = () => home.sh("git for-each-ref --format='%(refname)' refs/relay");
  const recent = await kept();
  await home.sh(`git update-ref refs/relay/removed/$(($(date +%s) - 31 * 86400))-old NAME`);
  await cleanUp(session);
  t.is(await kept(), recent);
});

test("a base that was rewound no longer proves a merge, here or on the remote", async (t) => {
  const home = await homeFor(t, "private");
  const session = await worked(await home.start(), commit("a"));
  await home.sh(`git merge -q ${session.branch}; git push -q; ${commit("b")}; git push -q`);
  await session.must("worktree", { action: "update" });
  await session.idle();
  await home.sh("git reset -q --hard HEAD~2; git push -qf");
  t.regex(lineOf(await cleanUp(session), session), /put away.*commits on opencode/);
});

test("work among dependencies and build output is kept, and the rest of them goes", async (t) => {
  const home = await homeFor(t, "private", { files: { "package.json": "{}", ".gitignore": "node_modules\ndist\n" } });
  const host = await home.start();
  const install = "mkdir -p dist node_modules/{a,b}; echo 1 | tee dist/{a,b}.js node_modules/{a,b}/{index.js,package.json}; touch node_modules/.package-lock.json";
  const edits = {
    "node_modules/a/index.js": [
      (session, filePath) => session.must("edit", { filePath, oldString: "1", newString: "2" }),
      (session, file) => session.run(`node -e 'fs.writeFileSync("${file}", "2\\n")'`),
      (session, file) => put(session.workdir, { [file]: "2\n" }),
    ],
    "dist/a.js": [(session, file) => session.run(`sed -i s/1/2/ ${file}`), (session, file) => put(session.workdir, { [file]: "2\n" })],
  };
  const cases = [];
  for (const [file, ways] of Object.entries(edits)) {
    for (const way of ways) {
      const session = await worked(host, install);
      await way(session, file);
      await session.idle();
      cases.push({ session, file, way: String(way) });
    }
  }
  const rebuilt = await worked(host, install);
  await turn(rebuilt, `node -e 'fs.writeFileSync("dist/a.js", "2")'; mkdir node_modules/.cache; touch node_modules/.cache/x`);
  const reply = await cleanUp({ host });
  t.regex(lineOf(reply, rebuilt), /removed/);
  await cleanUp({ host });
  for (const { session, file, way } of cases) {
    t.true(lineOf(reply, session).endsWith(`1 ignored file (${file})`), way);
    const kept = file.startsWith("dist") ? [file] : [file, "node_modules/a/package.json"];
    t.is(await turn(session, `git ls-files -o; cat ${file}`), [...kept, "2"].join("\n"), way);
  }
});

test("a shelf whose list was emptied gets all tracked files back, and says so", async (t) => {
  const home = await homeFor(t, "private");
  const session = await worked(await home.start(), "echo x > work");
  const before = tree(session.workdir);
  await cleanUp(session);
  put(ownFolder(home, session), { "shelf.list": "" });
  t.regex((await session.say()).notes, /list of its unchanged files was lost/);
  t.deepEqual(tree(session.workdir), before);
});
