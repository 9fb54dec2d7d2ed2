// State that 4487b99 wrote opens whole. support/make-old-state.mjs shows how each part of it came about.

import test from "ava";
import fs from "node:fs";
import { filesOf } from "./support/checkouts.mjs";
import { makeHome, read } from "./support/home.mjs";
import { unpack } from "./support/old-state.mjs";
import { declined } from "./support/sandbox.mjs";
import { cleanUp, lineOf, MODES, PRUNE } from "./support/worktrees.mjs";

/** Goes on with one of the old sessions. `workdir` is that of the worktree named after its role. */
async function open(t, role) {
  const home = await makeHome(t, { empty: true });
  const ids = await unpack(home);
  const session = Object.assign(await home.session(), { id: ids[role], name: role, workdir: `${home.worktrees}/app/${role}` });
  return { home, session };
}

const act = (session, action, more) => session.must("worktree", { action, ...more });
const texts = ({ workdir }) => ["a.txt", "b.txt", "new.txt"].map((name) => read(`${workdir}/${name}`));

async function hasAllWork(t, session) {
  const { name, workdir } = session;
  t.is(await session.run("pwd; git branch --show-current"), `${workdir}\nopencode/${name}`);
  t.is(await session.run("git log --format=%s"), `${name}-2\n${name}-1\ninitial`);
  t.is(await session.run("git status --porcelain"), "M  a.txt\n M b.txt\n?? draft.txt");
  t.is(await session.run("cat a.txt b.txt draft.txt .env; git fsck --no-dangling 2> /dev/null"), `alpha\nstaged\nbeta\nunstaged\n${name}\nKEY=${name}`);
}

test("registered projects are listed, protected and can be switched to", async (t) => {
  const { home, session } = await open(t, "registrar");
  const projects = JSON.parse(await session.must("list_project"));
  t.deepEqual(projects.map(({ id }) => id).sort(), ["app", "in-place", "moved"]);
  t.is(projects.find(({ id }) => id === "in-place").name, "The in-place project");
  t.is(await session.run("cat name.txt"), "in-place");
  await session.switch({ project_id: "moved" });
  t.is(await session.run("cat name.txt"), "moved");
  await session.must("leave_project");
  t.is((await session.call("write", { filePath: `${home.dir}/code/in-place/new.txt`, content: "x" })).status, "refused");
});

for (const mode of MODES) {
  test(`a session is still bound to its ${mode} worktree, which has all its work`, async (t) => {
    const { home, session } = await open(t, mode);
    const before = await home.mainCopy();
    await hasAllWork(t, session);
    t.regex(await session.run("git stash show -p"), /^\+stashed$/m);
    t.regex(await act(session, "status"), /2 ahead[^]*draft\.txt/);
    await session.idle();
    t.deepEqual([await home.mainCopy(), session.host.printed], [before, ""]);
  });

  test(`an old ${mode} worktree can be put away, updated and merged`, async (t) => {
    const { home, session } = await open(t, mode);
    home.configure({ worktree: { stale_days: 0, allow_merge: true } });
    t.regex(lineOf(await cleanUp(session), session), /put away/);
    await home.sh("echo later > later.txt; git add later.txt; git commit -qm later; git gc -q --prune=now");
    await hasAllWork(t, session);
    await act(session, "update");
    await session.run("git add -A; git commit -qm rest");
    await act(session, "merge");
    t.is(await home.sh(`git status --porcelain; cat later.txt draft.txt ${mode}-2`), `later\n${mode}\n${mode}-2`);
  });

  test(`undoing an old turn in a ${mode} worktree leaves the ignored file that it has no record of`, async (t) => {
    const { session } = await open(t, mode);
    const before = filesOf(session.workdir);
    await act(session, "undo");
    t.deepEqual([...texts(session), read(`${session.workdir}/draft.txt`)], ["alpha\n", "beta\n", undefined, undefined]);
    t.is(read(`${session.workdir}/.env`), `KEY=${mode}\n`);
    await act(session, "redo");
    t.deepEqual(filesOf(session.workdir), before);
    await hasAllWork(t, session);
  });
}

test("an old ignored file is neither news nor the first new turn's work", async (t) => {
  const { session } = await open(t, "private");
  t.is((await session.say()).notes, "");
  await session.run("echo new > new.txt");
  await session.idle();
  await act(session, "undo");
  await hasAllWork(t, session);
});

test("old checkpoints are listed, and can be redone and undone", async (t) => {
  const { home, session } = await open(t, "turns");
  await home.sh(PRUNE);
  const listed = await act(session, "checkpoints");
  for (const name of ["first", "second", "third"]) t.regex(listed, new RegExp(`The ${name} request`));
  const [third, second, first] = [["alpha\nfirst\nthird\n", undefined, "second\n"], ["alpha\nfirst\n", undefined, "second\n"], ["alpha\nfirst\n", "beta\n", undefined]];
  t.deepEqual(texts(session), second);
  const steps = [["redo", third], ["undo", second], ["undo", first], ["undo", ["alpha\n", "beta\n", undefined]], ["redo", first], ["redo", second], ["redo", third]];
  for (const [action, wanted] of steps) {
    const reply = await act(session, action);
    t.deepEqual(texts(session), wanted, reply);
  }
  t.truthy(fs.statSync(`${session.workdir}/new.txt`).mode & 0o100);
});

test("undo goes back through a new checkpoint to an old one", async (t) => {
  const { session } = await open(t, "turns");
  await session.run("echo fourth >> a.txt");
  await session.idle();
  const before = filesOf(session.workdir);
  await act(session, "undo", { checkpoint: 1 });
  t.deepEqual(texts(session), ["alpha\n", "beta\n", undefined]);
  await act(session, "redo");
  t.deepEqual(filesOf(session.workdir), before);
});

test("a change of the user's is still unread, and what was read is still read", async (t) => {
  const { session } = await open(t, "unread");
  const edit = { filePath: "a.txt", oldString: "alpha", newString: "omega" };
  declined(t, await session.call("edit", edit), "+the user's line");
  await session.must("write", { filePath: "b.txt", content: "replaced\n" });
  await session.must("read", { filePath: "a.txt" });
  await session.must("edit", edit);
  t.deepEqual(texts(session), ["omega\nthe user's line\n", "replaced\n", undefined]);
});

test("a turn that was killed gets its checkpoint", async (t) => {
  const { session } = await open(t, "killed");
  t.is((await session.say()).notes, "");
  t.regex(await act(session, "checkpoints"), /The killed request/);
  await act(session, "undo");
  t.deepEqual(texts(session), ["alpha\n", "beta\n", undefined]);
  await act(session, "redo");
  t.deepEqual(texts(session), ["alpha\nkilled\n", undefined, "killed\n"]);
});

test("a worktree that was put away comes back", async (t) => {
  const { session } = await open(t, "shelved");
  t.false(fs.existsSync(session.workdir));
  await hasAllWork(t, session);
});

test("a discarded worktree can be taken back", async (t) => {
  const { session } = await open(t, "discarded");
  t.is(JSON.parse(await session.must("leave_project")).left_project, null);
  await hasAllWork(t, await session.switch({ worktree: "discarded" }));
});

test("a discarded worktree is still due for removal", async (t) => {
  const { home, session } = await open(t, "discarded");
  home.configure({ worktree: { stale_days: 0 } });
  t.regex(lineOf(await cleanUp(session), session), /removed/);
});

test("unread mail arrives once, in order, and its sender keeps its name", async (t) => {
  const { session } = await open(t, "recipient");
  t.regex((await session.say()).notes, /agent:sender[^]*the first letter[^]*the second letter/);
  t.is((await session.say()).notes, "");
  await session.must("agent_comm", { action: "send", surface: "sender", message: "an answer" });
});
