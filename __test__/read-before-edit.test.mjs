import fs from "node:fs";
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

test("a file that was never seen is guarded once the user changes it", async (t) => {
  const session = await (await makeHome(t, { files: { ...files, "h.txt": LINES } })).bound();
  t.is(await status(edit(session, "h.txt")), "ran");
  await session.idle();
  put(session.workdir, { "f.txt": `${LINES}user\n` });
  await session.say();
  put(session.workdir, { "g.txt": `${LINES}during the turn\n` });
  t.regex((await edit(session, "f.txt")).output, /\+user/);
  t.regex((await edit(session, "g.txt")).output, /\+during the turn/);
  await session.run("echo f.txt | xargs sed -i s/line/row/");
  t.is(await status(edit(session, "f.txt", "row 2.")), "refused");
});

test("write needs a file that was seen or made, bound or not", async (t) => {
  const home = await makeHome(t, { files });
  for (const session of [await home.bound(), await home.session()]) {
    const write = (filePath) => status(session.call("write", { filePath, content: "new\n" }));
    await session.run("mkdir -p by-script; echo plain > plain; node -e \"fs.writeFileSync('by-script/x', 'x')\"");
    put(session.workdir ?? home.dir, { users: "the user's\n", appended: "the user's\n", empty: "" });
    await session.run("echo more >> appended");
    const results = {};
    for (const name of ["plain", "by-script/x", "fresh", "fresh", "empty", "users", "appended"]) results[name] = await write(name);
    t.deepEqual(results, { plain: "ran", "by-script/x": "ran", fresh: "ran", empty: "ran", users: "refused", appended: "refused" });
    await session.run("cat -n users");
    t.is(await write("users"), "ran");
  }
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

test("neither a command, a failed edit nor a subagent's read hides the user's change", async (t) => {
  const home = await makeHome(t, { empty: true });
  put(home.dir, files);
  const session = await home.session();
  await session.must("read", { filePath: "f.txt" });
  t.is(await status(edit(session, "f.txt", "absent")), "failed");
  fs.appendFileSync(`${home.dir}/f.txt`, "user\n");
  await session.run("echo f.txt | xargs sed -i s/40/forty/; cat f.txt | wc -l");
  await (await session.host.session(session)).must("read", { filePath: "f.txt" });
  t.is(await status(edit(session, "f.txt")), "refused");
  await session.run("cat f.txt");
  t.is(await status(edit(session, "f.txt")), "ran");
});

test("reading one part does not excuse overwriting a change in another", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.must("read", { filePath: "f.txt" });
  put(session.workdir, { "f.txt": LINES.replace("line 35", "user 35") });
  await session.must("read", { filePath: "f.txt", limit: 10 });
  t.is(await status(edit(session, "f.txt", "line 34.\nline 35.\nline 36.")), "refused");
  t.is(await status(session.call("write", { filePath: "f.txt", content: LINES })), "refused");
  t.is(await status(edit(session, "f.txt")), "ran");
  await session.must("read", { filePath: "f.txt", offset: 33, limit: 5 });
  t.is(await status(session.call("write", { filePath: "f.txt", content: LINES })), "ran");
});

test("a file that the user deleted is not silently made again", async (t) => {
  const session = await (await makeHome(t, { files })).bound();
  await session.must("read", { filePath: "f.txt" });
  fs.rmSync(`${session.workdir}/f.txt`);
  t.regex((await session.call("write", { filePath: "f.txt", content: "x" })).output, /has deleted/);
  t.is(await status(session.call("write", { filePath: "f.txt", content: "x" })), "ran");
});

test("watched_files reach files that the agent never touched", async (t) => {
  const home = await makeHome(t, { empty: true, config: { guard: { watched_files: ["~/notes/**/*.md"] } } });
  put(home.dir, { "notes/a/plan.md": LINES, "notes/other.txt": LINES });
  const session = await home.session();
  await session.say();
  await session.resume();
  put(home.dir, { "notes/a/plan.md": `${LINES}user\n`, "notes/other.txt": `${LINES}user\n` });
  t.regex((await session.say()).notes, /changed: notes\/a\/plan.md\. /);
  t.is(await status(edit(session, "notes/a/plan.md")), "refused");
  t.is(await status(edit(session, "notes/other.txt")), "ran");
});

test("warn lets the edit through, and off and instruct_required_reads keep quiet", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  const afterUsersChange = async (guard) => {
    home.configure({ guard });
    await session.must("read", { filePath: "f.txt" });
    await session.idle();
    fs.appendFileSync(`${session.workdir}/f.txt`, "user\n");
    return [(await session.say()).notes, await session.must("edit", { filePath: "f.txt", oldString: "line", newString: "row" })];
  };
  const [notes, warned] = await afterUsersChange({ read_before_edit: "warn", instruct_required_reads: false });
  t.is(notes, "");
  t.regex(warned, /^Edit applied successfully.\n\[opencode-relay\] Warning[^]*\+user/);
  t.deepEqual(await afterUsersChange({ read_before_edit: "off" }), ["", "Edit applied successfully."]);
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

test("a command that would plainly wipe unread changes is refused, and one that keeps them runs", async (t) => {
  const home = await makeHome(t, { files });
  const session = await home.bound();
  await session.run("touch own");
  put(session.workdir, { "f.txt": `${LINES}user\n`, "notes/new.md": "user\n" });
  const wiping = ["git checkout .", "git restore f.txt", "git reset --hard", "git clean -fd", "sed -i 1d *.txt", "echo x > f.txt", "cp g.txt f.txt", "rm -r notes"];
  for (const command of wiping) t.regex((await session.bash(command)).output, /would wipe[^]*(f.txt|new.md)/, command);
  const harmless = ["git checkout g.txt", "git clean -f", "echo x >> f.txt", "touch f.txt", "git checkout -qb side", "git stash -qu && git reset -q --hard && git stash pop -q"];
  for (const command of harmless) t.notRegex(await session.run(command), /you ha(ve|d) not read/, command);
  // What is committed is not wiped by these.
  await home.sh("git add -A; git commit -qm mine", session.workdir);
  t.is(await session.run("git checkout -q . && git reset -q --hard && git clean -qfd && tail -2 f.txt"), "user\nx");
  await session.must("read", { filePath: "f.txt" });
  await session.run("echo x > f.txt");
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
