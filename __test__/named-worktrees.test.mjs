import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";

const chat = (key) => ({ env: { CC_SESSION_KEY: key } });
const named = async (home, worktree, options) => (await home.session(options)).switch({ worktree });

test("a session keeps several worktrees, in any script, and a later one resumes them", async (t) => {
  const home = await makeHome(t);
  const first = await named(home, "登录 修复");
  t.is(first.branch, "opencode/登录-修复");
  await first.run("echo one > one.txt");
  await first.switch({ worktree: "search" });
  await first.run("test ! -e one.txt; echo two > two.txt; git add -A; git commit -qm two");
  await first.switch({ worktree: "idle" });
  await first.host.stop();

  const later = await home.session();
  const [{ worktrees }] = JSON.parse(await later.must("list_project"));
  t.deepEqual(worktrees.sort(), ["search: 1 commit", "登录-修复: 1 uncommitted file"]);
  await later.switch({ worktree: "登录 修复" });
  t.is(await later.run("cat one.txt"), "one");
  await later.must("leave_project");
  t.is((await later.switch()).name, "登录-修复");
  t.is((await later.switch({ worktree: "Search" })).name, "search");
});

test("a name cannot leave its folder, or take one of the user's branches", async (t) => {
  const home = await makeHome(t, { config: { worktree: { branch_prefix: "" } } });
  const session = await home.session();
  for (const worktree of ["../../x", "/etc", ".relay", "a..b", "x.lock", "a\nb", "x".repeat(300)]) {
    t.regex((await session.call("switch_project", { project_id: "app", worktree })).output, /cannot name a worktree/);
  }
  t.regex((await session.call("switch_project", { project_id: "app", worktree: "main" })).output, /already has a branch/);
  t.false(fs.existsSync(`${home.worktrees}/app`));
});

test("only one session holds a worktree", async (t) => {
  const home = await makeHome(t);
  const holder = await named(home, "login");
  const taker = await home.session();
  t.regex((await taker.call("switch_project", { project_id: "app", worktree: "login" })).output, /turn is running/);
  await holder.idle();
  await taker.switch({ worktree: "login" });

  const { notes, system } = await holder.say();
  t.regex(notes, /taken over/);
  t.regex(system[0], /cannot change it/);
  t.is((await holder.call("write", { filePath: "x", content: "x" })).status, "refused");
  t.is((await holder.bash("touch x")).status, "refused");
  t.regex((await holder.call("worktree", { action: "undo" })).output, /taken over/);
  t.regex(await holder.must("read", { filePath: "src/a.txt" }), /alpha/);

  await taker.host.kill();
  await holder.switch({ worktree: "login" });
  await holder.run("touch x");
});

test("a chat sees and takes only its own work, unless that is shared", async (t) => {
  const home = await makeHome(t);
  const old = await named(home, "login", chat("wecom:a"));
  await old.run("echo draft > draft.txt");
  await old.host.stop();

  const renewed = await home.session(chat("wecom:a"));
  const { system } = await renewed.say();
  t.regex(system[0], /project app, worktree login: 1 uncommitted file/);
  t.deepEqual((await renewed.say()).system, system);

  const other = await home.session(chat("wecom:b"));
  t.notRegex((await other.say()).system[0], /login/);
  for (const tool of ["list_project", "cleanup_worktrees"]) t.notRegex(await other.must(tool), /login/);
  t.regex((await other.call("switch_project", { project_id: "app", worktree: "login" })).output, /is taken/);
  t.regex((await other.call("worktree", { action: "diff", name: "login" })).output, /no worktree is named/);
  t.is((await other.call("read", { filePath: `${old.workdir}/draft.txt` })).status, "refused");
  t.regex(await (await home.session()).must("list_project"), /login/);

  home.configure({ worktree: { share_between_chats: true } });
  await other.switch({ worktree: "login" });
  t.is(await other.run("cat draft.txt"), "draft");
});

for (const git_dir of ["private", "shared"]) {
  test(`a discarded worktree comes back whole until it expires (${git_dir})`, async (t) => {
    const home = await makeHome(t, { config: { worktree: { git_dir } } });
    const session = await named(home, "spike");
    await session.run("echo a > a; git add a; git commit -qm a; echo b > b");
    t.regex(await session.must("worktree", { action: "discard" }), /For 7 days/);
    t.false(fs.existsSync(session.workdir));
    t.is(await session.run("pwd"), home.dir);
    t.notRegex(await session.must("list_project"), /spike/);
    t.regex(await session.must("cleanup_worktrees"), /spike: kept, discarded/);

    await session.switch({ worktree: "spike" });
    t.is(await session.run("cat a b"), "a\nb");
    await session.must("worktree", { action: "discard" });
    home.configure({ worktree: { git_dir, stale_days: 0 } });
    t.regex(await session.must("cleanup_worktrees"), /spike: removed/);
    t.is(await home.sh("git branch --format='%(refname:short)'"), "main");
  });
}

test("after discarding its unnamed worktree a session starts afresh", async (t) => {
  const session = await (await makeHome(t)).bound();
  const { name, workdir } = session;
  put(workdir, { old: "old" });
  await session.must("worktree", { action: "discard" });
  await session.switch();
  t.is(read(`${session.workdir}/old`), undefined);
  await session.switch({ worktree: name });
  t.is(read(`${workdir}/old`), "old");
});

test("a subagent gets the reading actions only", async (t) => {
  const parent = await (await makeHome(t)).bound();
  const child = await parent.host.session(parent);
  for (const action of ["status", "diff", "checkpoints"]) await child.must("worktree", { action });
  for (const action of ["update", "undo", "redo", "merge", "discard"]) t.regex((await child.call("worktree", { action })).output, /subagent cannot/);
  t.regex((await parent.call("worktree", { action: "revert" })).output, /one of status, diff/);
});

test("a turn does not write into HOME after a second process has left the project", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await (await home.start()).api("leaveProject", { sessionId: session.id });
  t.regex((await session.call("write", { filePath: "new.txt", content: "x" })).output, /Another message has meanwhile moved/);
  await session.switch();
  await session.must("write", { filePath: "new.txt", content: "x" });
});
