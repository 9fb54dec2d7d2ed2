import test from "ava";
import { makeHome, tree } from "./support/home.mjs";

const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const files = { "a.txt": LINES, "b.txt": LINES, "c.txt": LINES, ".gitignore": "*.log\n" };
const act = (session, action, more) => session.must("worktree", { action, ...more });
const state = async (home, { workdir }) => [tree(workdir), await home.sh("git rev-parse HEAD; git ls-files --stage; git stash list", workdir)];

test("status gives the counts, the conflicts and who else touches a file", async (t) => {
  const home = await makeHome(t, { files });
  const other = await (await home.session()).switch({ worktree: "other" });
  await other.run("echo x >> b.txt");
  const session = await (await home.session()).switch({ worktree: "mine" });
  t.is(await act(session, "status"), "app/mine on opencode/mine: 0 ahead of main, 0 behind.\nNo changes since the base.");

  await session.run("sed -i s/1/one/ a.txt; git mv c.txt d.txt; git commit -qam one; echo 10 >> b.txt; printf '\\0' > new.bin; touch x.log");
  await home.commit({ "a.txt": LINES.replace("1", "uno") });
  const before = await state(home, session);
  t.deepEqual((await act(session, "status")).split("\n"), [
    "app/mine on opencode/mine: 1 ahead of main, 1 behind, not pushed.",
    "4 files changed, +2 -1:",
    "M a.txt +1 -1",
    "M b.txt +1 -0 (uncommitted)",
    "R c.txt → d.txt +0 -0",
    "A new.bin (uncommitted)",
    "Would conflict with main in: a.txt.",
    "The worktree other also changes: b.txt.",
  ]);
  t.deepEqual(await state(home, session), before);
  await session.run("git push -qu origin HEAD");
  t.like((await session.host.api("worktree", { sessionId: session.id, action: "status" })).status, { isPushed: true, conflicts: ["a.txt"] });
});

test("a filter that is a script of the project's works for update and merge, with the attributes that arrive", async (t) => {
  const home = await makeHome(t, { files: { ...files, rot: "#!/bin/sh\ntr a-z n-za-m\n" }, config: { worktree: { allow_merge: true } } });
  await home.sh("git config filter.rot.clean ./rot; git config filter.rot.smudge ./rot; git config filter.rot.required true");
  const session = await home.bound();
  await home.commit({ ".gitattributes": "*.rot filter=rot\n", "x.rot": "plain\n" });
  await act(session, "update");
  await session.run("echo more >> x.rot; git commit -qam more");
  await act(session, "merge");
  t.is(await home.sh("cat x.rot; git show :x.rot; git status --porcelain"), "plain\nmore\ncynva\nzber");
});

test("a merge driver runs confined, also for a merge into the main copy", async (t) => {
  const home = await makeHome(t, { files: { ".gitattributes": "list merge=sorted\n", list: "a\n" }, config: { worktree: { allow_merge: true } } });
  await home.sh(`git config merge.sorted.driver 'touch ${home.main}/escaped; sort -u -o %A %A %B'`);
  const session = await home.bound();
  await session.run("echo c >> list; git commit -qam c");
  await home.commit({ list: "a\nb\n" });
  t.regex(await act(session, "status"), /No conflict/);
  await act(session, "merge");
  t.is(await home.sh("cat list; git status --porcelain"), "a\nb\nc");
});

test("status counts no lines in a file that has too many to compare cheaply", async (t) => {
  const session = await (await makeHome(t)).bound();
  await session.run("seq 100000 > long; seq 200001 > longer");
  t.regex(await act(session, "status"), /\nA long \+100000 -0 \(uncommitted\)\nA longer \(uncommitted\)$/);
});
