// Where a worktree starts, what comes in from the main copy, and what goes out.

import test from "ava";
import http from "node:http";
import { put, read } from "./support/home.mjs";
import { cleanUp, commit, homeFor, inBothModes, PRUNE, turn } from "./support/worktrees.mjs";

const project = (item, worktree) => ({ projects: { items: [{ id: "app", ...item }] }, worktree: { ...worktree } });
const HEAD = "git rev-parse HEAD";

test("base_branch is a ref or a command, and fetch moves only remote-tracking refs", async (t) => {
  const home = await homeFor(t, "private");
  const first = await home.sh(HEAD);
  const release = await home.sh(`git switch -qc release; ${commit("r")}; git push -q origin release; ${HEAD}; git switch -q main; git branch -qD release`);
  const newest = await home.upstream({ "up.txt": "up\n" });
  const [before, host] = [await home.mainCopy(), await home.start()];
  const cases = [
    [{ fetch: false }, first],
    [{}, newest],
    [{ base_branch: "main" }, first],
    [{ base_branch: "release" }, release],
    [{ base_branch: { command: "echo origin/release; echo more" } }, release],
  ];
  for (const [item, start] of cases) {
    home.configure(project(item));
    const session = await (await host.session()).switch();
    t.is(await session.run(`${HEAD}; git config --get-regexp '^branch.opencode' || true`), start, JSON.stringify(item));
  }
  for (const [base_branch, cause] of [["nope", /"nope", names no commit/], [{ command: "echo oops >&2; exit 3" }, /exited with 3: oops/]]) {
    home.configure(project({ base_branch }));
    t.regex((await (await host.session()).call("switch_project", { project_id: "app" })).output, cause);
  }
  t.deepEqual(await home.mainCopy(), before);
});

test("a remote that hangs or wants a password costs a note, not the switch", async (t) => {
  const server = http.createServer((request, response) => request.url.startsWith("/locked") && response.writeHead(401, { "www-authenticate": "Basic" }).end());
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.teardown(() => server.close().closeAllConnections());
  const home = await homeFor(t, "private", { worktree: { fetch_timeout: 2 } });
  const url = `127.0.0.1:${server.address().port}`;
  await home.sh(`git remote set-url origin http://me:secret@${url}/silent; git remote add other http://${url}/locked`);
  const { notes, host } = await home.bound({ env: { no_proxy: "*" } });
  t.regex(notes, /Could not fetch origin.*stopped after 2 s/);
  t.regex(notes, /Could not fetch other/);
  t.notRegex(notes, /secret/);
  t.is(host.printed, "");
});

test("checkout_main_copy is honoured only on a clean main copy", async (t) => {
  const home = await homeFor(t, "private");
  home.configure(project({ base_branch: "main" }, { checkout_main_copy: true }));
  await home.sh("git switch -qc side; echo dirty >> README.md");
  t.regex((await home.bound()).notes, /unfinished changes/);
  t.is(await home.sh("git branch --show-current; git restore README.md"), "side");
  await home.bound();
  t.is(await home.sh("git branch --show-current"), "main");
});

test("branches, tags and settings come in, only forwards and never over the agent's own", async (t) => {
  const home = await homeFor(t, "private");
  put(home.dir, { work: "[user]\nemail = work@example.invalid\n" });
  await home.sh(`git config --global 'includeIf.gitdir:~/workspace/.path' ~/work; git branch theirs; git branch both
    git config a.kept 1; git config a.follows 1; git remote set-url origin "$(realpath --relative-to=. '${home.origin}')"`);
  const session = await home.bound();
  const own = await turn(session, `git config a.kept mine; git switch -q both; ${commit("mine")}; ${HEAD}; git switch -q -`);
  const moved = await home.sh(`${commit("new")}; git tag v1; git branch -f theirs; git branch -f both; git branch fresh
    git config a.kept 2; git config a.follows 2; echo '*.log' >> .git/info/exclude; ${HEAD}`);
  const seen = await turn(session, "git rev-parse main theirs fresh v1 both; git config a.kept; git config a.follows; git config user.email; git check-ignore x.log; git fetch -q");
  t.deepEqual(seen.split("\n"), [moved, moved, moved, moved, own, "mine", "2", "work@example.invalid", "x.log"]);

  await home.sh(`git reset -q --hard HEAD~; git branch -qD theirs both fresh ${session.branch}; git tag -d v1; ${PRUNE}`);
  t.is(await turn(session, "git fsck --no-dangling 2>/dev/null; git show main:new"), "new");
});

test("a colleague's commit is not exposed to --force-with-lease", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  await turn(session, `git switch -qc topic; ${commit("a")}; git push -qu origin topic`);
  await home.sh(`git fetch -q; git switch -q --detach origin/topic; ${commit("theirs")}; git push -q origin HEAD:topic; git switch -q main`);
  t.regex((await session.bash("git commit -q --amend -m new; git push --force-with-lease")).output, /stale info/);
});

test("the published branch follows the agent's commits, wherever it makes them", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(`git switch -qc old; ${commit("old")}; git switch -q main`);
  const [before, session] = [await home.mainCopy(), await home.bound()];
  const published = () => home.sh(`git rev-parse ${session.branch}`);
  t.is(await published(), await home.sh(HEAD));
  const moves = [commit("a"), "git commit -q --amend -m again", `git branch -m feature; ${commit("b")}`, `git switch -q --detach; ${commit("c")}`, `git switch -q main; ${commit("d")}`];
  for (const move of moves) t.is(await turn(session, `${move}; ${HEAD}`), await published(), move);

  // Looking at the user's branch is no work, even after the user has thrown that branch away.
  const last = await published();
  await turn(session, "echo private > README.md; git stash -q; git switch -q old");
  t.deepEqual(await home.mainCopy(), before);
  await home.sh(`git branch -qD old; ${PRUNE}`);
  await turn(session, "true");
  t.is(await published(), last);
  await t.throwsAsync(home.sh(`git cat-file -e ${await session.run("git rev-parse stash")}`));
});

test("commits on a branch that the agent has left within the turn are published", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  const first = await turn(session, `${commit("a")}; ${HEAD}; git switch -q main`);
  t.is(await home.sh(`git rev-parse ${session.branch}`), first);
  const second = await turn(session, `git switch -qc topic ${first}; ${commit("b")}; ${HEAD}; git switch -q main`);
  t.is(await home.sh(`git rev-parse ${session.branch}`), second);
});

test("a publication that was cut off after its objects is finished", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  const lock = `.git/refs/heads/${session.branch}.lock`;
  await home.sh(`mkdir ${lock}; touch -d tomorrow ${lock}`);
  const head = await turn(session, `git switch -q --detach; ${commit("a")}; ${HEAD}`);
  await home.sh(`git cat-file -e ${head}; rmdir ${lock}`);
  t.regex((await session.say()).notes, /Could not update the branch/);
  t.is(await home.sh(`git rev-parse ${session.branch}`), head);
});

test("a published branch that the user has checked out or committed on stays where it is", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  const start = await home.sh(`git switch -q ${session.branch}; ${HEAD}`);
  await turn(session, commit("a"));
  t.is(await home.sh(`${HEAD}; git status --porcelain`), start);
  t.regex((await session.say()).notes, /is checked out in the main copy/);

  const users = await home.sh(`${commit("users")}; ${HEAD}; git switch -q main`);
  await turn(session, commit("b"));
  t.is(await home.sh(`git rev-parse ${session.branch}`), users);
  const [, advice] = (await session.say()).notes.match(/The user has committed.*`(git merge \w+)`/);
  t.is((await session.say()).notes, "");
  t.is(await turn(session, `${advice} -q; ${HEAD}`), await home.sh(`git rev-parse ${session.branch}`));
});

test("many packed commits go out whole", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  await turn(session, "for n in $(seq 150); do echo $n > f$n; done; git add -A; git commit -qm many; git repack -qadl");
  t.is(await home.sh(`rm -rf '${home.worktrees}'; git fsck --no-dangling; git show ${session.branch}:f150`), "150");
});

for (const [kind, option, fetch] of [["shallow", "--depth 1", "--depth 1"], ["partial", "--filter=blob:none", ""]]) {
  test(`work on what the agent fetched into a ${kind} clone goes out`, async (t) => {
    const home = await homeFor(t, "private");
    await home.sh(`git -C '${home.origin}' config uploadpack.allowFilter true; cd ..; rm -rf app; git clone -q ${option} 'file://${home.origin}' app`);
    const session = await home.bound();
    for (const text of ["one", "two"]) await home.upstream({ "up.txt": text });
    await turn(session, `git fetch -q ${fetch}; git reset -q --hard origin/main; ${commit("a")}`);
    await home.sh(`rm -rf '${home.worktrees}'; git fsck --no-dangling; git gc -q; git switch -q ${session.branch}`);
    t.deepEqual([read(`${home.main}/up.txt`), read(`${home.main}/a`)], ["two", "a\n"]);
  });
}

test("the agent's shallow fetch never makes the main copy shallow", async (t) => {
  const home = await homeFor(t, "private");
  const session = await home.bound();
  for (const text of ["one", "two"]) await home.upstream({ "up.txt": text });
  await turn(session, `git fetch -q --depth 1; git reset -q --hard origin/main; ${commit("a")}`);
  t.regex((await session.say()).notes, /git fetch --unshallow/);
  await turn(session, "git fetch -q --unshallow");
  t.is(await home.sh(`git rev-parse --is-shallow-repository; git rev-list --count ${session.branch}`), "false\n4");
});

test("a worktree keeps its history when the main copy's is cut", async (t) => {
  const home = await homeFor(t, "private");
  await home.commit({ second: "2" });
  const session = await home.bound();
  await turn(session, commit("a"));
  for (const text of ["one", "two"]) await home.upstream({ "up.txt": text });
  await home.sh(`git fetch -q --depth 1; git branch cut origin/main; git fetch -q --depth 1 origin $(${HEAD}); ${PRUNE}`);
  await turn(session, "true");
  await cleanUp(session);
  t.is(await session.run("git fsck --no-dangling 2>/dev/null; git rev-list --count HEAD; git rev-list --count cut"), "3\n1");
});

const onRemote = async (home) => (await home.sh("git for-each-ref --format='%(refname:short) %(subject)'", home.origin)).split("\n");

inBothModes(test, "push sends every session's branch under its present name", async (t, mode) => {
  const home = await homeFor(t, mode, { worktree: { end_of_session: "push" } });
  const host = await home.start();
  const [plain, renamed, idle] = [await host.session(), await host.session(), await host.session()];
  for (const session of [plain, renamed, idle]) await session.switch();
  await turn(plain, commit("a"));
  await turn(renamed, `git switch -qc feature; ${commit("b")}`);
  await host.stop();
  t.deepEqual(await onRemote(home), ["feature b", "main initial", `${plain.branch} a`]);

  await home.sh("git fetch -q");
  await renamed.resume(await home.start());
  t.is((await renamed.say()).notes, "");
  t.is(await turn(renamed, `${commit("c")}; git rev-parse --abbrev-ref @{upstream}`), "origin/feature");
  await renamed.host.stop();
  t.is((await onRemote(home))[0], "feature c");
});

inBothModes(test, "push never goes onto the base or another of the project's branches", async (t, mode) => {
  const home = await homeFor(t, mode, { worktree: { end_of_session: "push" } });
  await home.sh("git push -q origin main:develop main:release");
  const host = await home.start();
  const moves = ["git switch -q develop", "git switch -qc release", "git switch -q --detach", ...(mode === "private" ? ["git switch -q main"] : [])];
  const expected = ["develop initial", "main initial", "release initial"];
  for (const move of moves) {
    const session = await (await host.session()).switch();
    await turn(session, `${move} 2>/dev/null; ${commit("work", session.name)}`);
    expected.push(`${session.branch} work`);
  }
  await host.stop();
  t.deepEqual(await onRemote(home), expected.sort());
});

test("a failed push is reported in the next turn, once", async (t) => {
  const home = await homeFor(t, "private", { worktree: { end_of_session: "push" } });
  put(home.origin, { "hooks/pre-receive": "#!/bin/sh\necho not today; exit 1\n" });
  const session = await home.bound();
  await turn(session, commit("a"));
  await session.resume();
  t.regex((await session.say()).notes, /Could not push opencode\/.*not today/s);
  t.is((await session.say()).notes, "");
});

test("a project with very many refs gets them all, and its branch is published", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh("seq 10000 | sed \"s|.*|$(git rev-parse HEAD) refs/tags/v&|\" >> .git/packed-refs; git branch loose");
  const session = await home.bound();
  await session.run("echo new > new.txt; git add -A; git commit -qm new");
  await session.idle();
  const refs = (folder) => home.sh("git for-each-ref | git hash-object --stdin", folder);
  t.is(await refs(session.workdir), await refs(home.main));
  t.is(await home.sh(`git show ${session.branch}:new.txt; git tag | wc -l`), "new\n10000");
});
