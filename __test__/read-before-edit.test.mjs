import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";

const LINES = Array.from({ length: 40 }, (_, n) => `line ${n + 1}.\n`).join("");
const files = { "f.txt": LINES, "g.txt": LINES };
const edit = (session, filePath, oldString = "line 2.") => session.call("edit", { filePath, oldString, newString: `${oldString} edited` });
const status = async (result) => (await result).status;
const patch = (header, file) => ({ patchText: `*** Begin Patch\n*** ${header}: ${file}\n*** End Patch` });

test("a change that keeps size and time is refused with a diff, in a new process, until it is read", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.must("read", { filePath: "f.txt" });
  await session.host.stop();
  await home.sh(`touch -r f.txt ${home.tmp}/stamp; sed -i 's/line 30/user 30/' f.txt; touch -r ${home.tmp}/stamp f.txt`, session.workdir);
  await session.resume();

  t.is((await session.say()).notes, "[opencode-relay] Since your last turn the user has changed: f.txt. Read a file before you edit it.");
  t.is((await session.say()).notes, "");
  t.regex((await edit(session, "f.txt")).output, /Read the file \(at least line 30\)[^]*-line 30\.\n\+user 30\./);
  t.is(await status(session.call("write", { filePath: "f.txt", content: "" })), "refused");
  for (const header of ["Update File", "Delete File", "Add File"]) t.is(await status(session.call("apply_patch", patch(header, "f.txt"))), "refused");
  await session.must("read", { filePath: "f.txt" });
  t.is(await status(edit(session, "f.txt")), "ran");
});

test("the session's own doings, and an identical save, are no alarm", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  const child = await session.host.session(session);
  await session.must("read", { filePath: "f.txt" });
  const doings = [
    () => put(session.workdir, { "f.txt": read(`${session.workdir}/f.txt`) }),
    () => session.run("sed -i s/40/forty/ f.txt"),
    () => session.run("node -e \"fs.appendFileSync('f.txt', 'formatted')\""),
    () => session.run("git checkout -q f.txt"),
    () => edit(child, "f.txt", "line 9.").then(() => child.idle()),
    () => session.must("worktree", { action: "undo" }),
    () => session.resume(),
    () => Promise.all([5, 6, 7, 8].map((n) => session.must("edit", { filePath: "f.txt", oldString: `line ${n}.`, newString: "parallel" }))),
  ];
  for (const doing of doings) {
    await doing();
    t.is(await status(edit(session, "f.txt")), "ran", String(doing));
  }
  t.is((await session.say()).notes, "");
});

test("neither a discard and return nor a killed command makes the agent's work the user's", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.must("read", { filePath: "f.txt" });
  await session.must("worktree", { action: "discard" });
  await session.switch({ worktree: session.name });
  await t.throwsAsync(session.bash(`echo more >> f.txt; kill -9 ${session.host.child.pid}`));
  await session.resume();
  t.is((await session.say()).notes, "");
  t.is(await status(edit(session, "f.txt")), "ran");
});

test("a file that changed during a long command is edited freely, but not overwritten unread", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.must("read", { filePath: "f.txt" });
  await session.run("echo saved >> f.txt; sleep 1");
  t.is(await status(session.call("write", { filePath: "f.txt", content: "x" })), "refused");
  t.is(await status(edit(session, "f.txt")), "ran");
});

test("any other command that wipes them names the files and the way back", async (t) => {
  const home = await makeHome(t, { files: { ...files, wipe: "#!/bin/sh\nrm -f $1/new.bin; echo > $1/f.txt\n" } });
  const bound = await home.bound();
  await bound.idle();
  put(bound.workdir, { "f.txt": `${LINES}user\n`, "new.bin": "\0user" });
  const reply = await bound.run("./wipe .");
  const copies = [...reply.matchAll(/(\S+) \(their version: (.*?)\)/g)];
  t.deepEqual(copies.map(([, name, copy]) => [name, read(copy)]), [["f.txt", `${LINES}user\n`], ["new.bin", "\0user"]]);
  t.is(await bound.run(`tail -1 ${copies[0][2]}`), "user");
  await bound.must("worktree", { action: "undo" });
  t.is(read(`${bound.workdir}/new.bin`), "\0user");

  const unbound = await home.session();
  put(home.dir, files);
  await unbound.must("read", { filePath: "f.txt" });
  put(home.dir, { "f.txt": "user\n" });
  t.is(read(/their version: (.*?)\)/.exec(await unbound.run(`${bound.workdir}/wipe .`))[1]), "user\n");
});
