// Where a worktree starts, what comes in from the main copy, and what goes out.

import test from "ava";
import http from "node:http";
import { put } from "./support/home.mjs";
import { commit, homeFor, inBothModes, PRUNE, turn } from "./support/worktrees.mjs";

const HEAD = "git rev-parse HEAD";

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
