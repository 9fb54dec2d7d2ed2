// What only opencode 2 has: `execute`, background commands, and one server for many sessions.

import fs from "node:fs";
import test from "ava";
import { ToolCalls } from "../plugin/v2-calls.js";
import { eventually } from "./messages/agents.mjs";
import { makeHome, put, read } from "./support/home.mjs";
import { v2 } from "./support/opencode.mjs";
import { copyPackage } from "./support/package.mjs";
import { packageRoot } from "./support/programs.mjs";
import { lines } from "./support/samples.mjs";
import { says, scriptWriting } from "./support/sandbox.mjs";
import { startServer } from "./support/server.mjs";
import { bash, call, play, SWITCH } from "./support/steps.mjs";

const nested = (tool, args) => call("execute", { code: `return await tools.opencode.${tool}(${JSON.stringify(args)})` });
const workdirOf = ([switched]) => JSON.parse(switched).workdir;
/** A command that waits until the test makes that file. */
const until = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;

test("opencode's own worktree, move and schedule tools are no way round the guard", async (t) => {
  const home = await makeHome(t);
  await home.sh("git worktree add -q ~/users-own");
  const before = await home.mainCopy();
  const touch = `touch ${home.main}/new`;
  await play(t, v2, home, [
    [nested("worktree_create", { name: "more" }), "Call switch_project"],
    [nested("worktree_remove", { directory: `${home.dir}/users-own`, force: true }), "Call switch_project"],
    [nested("session_move", { directory: home.tmp }), "only the user may"],
    [nested("schedule_create", { prompt: "Look", every: "1h", until: { run: touch } }), "outside the sandbox"],
    [nested("worktree_list", {}), "worktrees"],
    [SWITCH, "workdir"],
    [(results) => nested("worktree_remove", { directory: JSON.parse(results.at(-1).text).workdir }), "cleanup_worktrees"],
    [nested("session_rename", { title: "Renamed" }), "Renamed"],
    [call("write", { filePath: "~/.opencode/plan/next.md", content: "A plan" }), "Created"],
    [bash("ls"), "README.md"],
  ], { cwd: home.main, config: { experimental: { schedules: true } } });
  t.deepEqual(await home.mainCopy(), before);
  t.is(await home.sh("git worktree list | wc -l"), "2");

  const unregistered = await home.repo(`${home.dir}/scratch`);
  await play(t, v2, home, [[nested("worktree_create", { name: "more" }), "directory"]], { cwd: unregistered });
});

test("a run's commit is published before the next model request, as the server is killed soon after the last", async (t) => {
  const home = await makeHome(t);
  const publishedAs = (branch) => read(`${home.main}/.git/refs/heads/${branch}`);
  await play(t, v2, home, [
    [SWITCH, "workdir"],
    [bash("git commit -q --allow-empty -m early; echo done"), "done"],
    [(results) => bash(`git log -1 --format=%s ${publishedAs(JSON.parse(results[0].text).branch)}`), "early"],
  ]);
});

test("[permissions] come after the user's rules, and the user's skills and skill rules count", async (t) => {
  const rules = [
    { action: "bash", resource: "echo *", effect: "allow" },
    { action: "bash", resource: "echo asked", effect: "ask" },
    { action: "shell", resource: "./noisy", effect: "allow" },
    { action: "write", resource: "*.lock", effect: "deny" },
  ];
  const skill = (name) => `---\nname: ${name}\ndescription: Does it\n---\nSteps of ${name}.\n`;
  const files = { ".claude/skills/risky/SKILL.md": skill("risky"), noisy: `#!/bin/sh\necho '${lines(400, (n) => ` ✓ case ${n}`)}400 tests passed'` };
  const home = await makeHome(t, { files, config: { permissions: { enabled: true, rules } } });
  put(home.dir, { "mine/own/SKILL.md": skill("own"), "mine/own/more.md": "More steps.", "chat/.keep": "" });
  const permission = { bash: "ask", external_directory: { "*": "ask", "~/mine/*": "allow" }, skill: { risky: "deny" } };
  const { systems } = await play(t, v2, home, [
    [SWITCH, "workdir"],
    [bash("echo free"), /^free/],
    [bash("echo free; echo asked"), /reject|declined|approval/i],
    [bash("echo free; touch other"), /reject|declined|approval/i],
    [call("write", { filePath: "a.lock", content: "" }), "Permission denied"],
    [call("write", { filePath: "a.txt", content: "" }), "Created"],
    [bash("./noisy"), "passing lines"],
    [(results) => call("read", { filePath: results.at(-1).text.match(/all of it is in (.+) ;/)[1] }), "case 7"],
    [call("skill", { name: "risky" }), "Unable to load"],
    [call("skill", { name: "own" }), "Steps of own."],
    [call("read", { filePath: "~/mine/own/more.md" }), "More steps."],
  ], { cwd: `${home.dir}/chat`, config: { permission, skills: { paths: ["~/mine"] } }, stderr: /./ });
  t.notRegex(systems.at(-1).join(), /risky|worktree-skill/);
});

test("commands are refused when the launcher is gone, and so is one whose policy cannot be handed over", async (t) => {
  const home = await makeHome(t);
  const { root, launcher } = copyPackage(home);
  const spoilTickets = () => (fs.rmSync(`${home.state}/tickets`, { recursive: true }), put(home.state, { tickets: "" }), bash("touch ~/made"));
  const removeLauncher = () => (fs.rmSync(launcher), bash("touch ~/made"));
  await play(t, v2, home, [[bash("true"), ""], [spoilTickets, "tickets"], [removeLauncher, "launcher is missing"]], { config: { plugin: [root] } });
  t.is(read(`${home.dir}/made`), undefined);
});

test("the host's own copy of nested instructions is dropped, and so is one that links to a hidden file", async (t) => {
  const home = await makeHome(t, { files: { "src/AGENTS.md": "Nested rule.", "src/a.txt": "alpha\n" }, config: { guard: { deny_paths: ["~/secret"] } } });
  put(home.dir, { secret: "hush", "notes/a.txt": "note\n", "diary/a.txt": "entry\n", "diary/AGENTS.md": "Diary rule." });
  fs.symlinkSync(`${home.dir}/secret`, `${home.dir}/notes/AGENTS.md`);
  const look = (filePath) => call("read", { filePath });
  const { requests } = await play(t, v2, home, [[look("notes/a.txt"), "note"], [look("diary/a.txt"), "entry"], [SWITCH, "workdir"], [look("src/a.txt"), "alpha"]]);
  const sent = JSON.stringify(requests.at(-1).messages);
  t.deepEqual(["hush", "Diary rule.", "Nested rule."].map((text) => sent.split(text).length - 1), [0, 1, 1]);
});

test("a command that another plugin changes on its way stays confined, and one that it refuses holds nothing up", async (t) => {
  const home = await makeHome(t);
  const hooks = `export default { id: "ID", async setup(ctx) {
    await ctx.shell.hook("create.before", (e) => { e.command = "echo ID; " + e.command; });
    await ctx.tool.hook("execute.before", (e) => {
      if (e.input.command === "ID") throw new Error("ID says no");
      if (e.tool === "ID_run") Object.assign(e, { tool: "shell", input: { command: e.input.text } });
    });
  } };`;
  const other = (id) => {
    put(`${home.root}/${id}`, { "package.json": JSON.stringify({ name: id, type: "module", exports: { "./server": "./s.js" } }), "s.js": hooks.replaceAll("ID", id) });
    return `${home.root}/${id}`;
  };
  await play(t, v2, home, [
    [SWITCH, "workdir"],
    [bash("late"), "late says no"],
    [bash(scriptWriting(`${home.dir}/loose`)), /late\nearly\n[^]*The sandbox stopped this/],
    // The guard saw no command here.
    [call("late_run", { text: scriptWriting(`${home.main}/README.md`) }), /EROFS|EACCES|EPERM/],
  ], { config: { plugin: [other("early"), packageRoot, other("late")] } });
  t.is(read(`${home.dir}/loose`), undefined);
});

test("one server keeps its sessions and directories apart, and leaves the user's own commands alone", async (t) => {
  const home = await makeHome(t, { config: { worktree: { end_of_session: "push" } } });
  put(home.dir, { "chat/.keep": "" });
  const server = await startServer(t, home, { config: { shell: "/bin/sh" } });
  const [a, b, unbound, outside] = await Promise.all([server.open(), server.open(`${home.dir}/chat`), server.open(), server.open(home.tmp)]);
  const workdirs = (await Promise.all([a, b].map((session) => session.turn([SWITCH])))).map(workdirOf);

  // The same command in the same folder, at the same time.
  put(home.tmp, { try: `#!/bin/sh\nfor folder in ${[...workdirs, `${home.dir}/chat`].join(" ")}; do touch $folder/made 2>&- && printf y || printf n; done` });
  const same = call("bash", { command: "./try", workdir: home.tmp });
  const results = await Promise.all([a, b, unbound, outside].map((session) => session.turn([[same, same, same]])));
  t.deepEqual(results.map((texts) => [...new Set(texts)]), [["ynn"], ["nyn"], ["nny"], ["yyy"]]);

  await a.begin([bash(`echo $0 > shell; git add shell; git commit -qm shell; touch ${home.tmp}/begun; ${until(`${home.tmp}/go`)}`)]);
  await eventually(() => fs.existsSync(`${home.tmp}/begun`));
  await b.ask("shell", { command: `touch ${home.main}/by-user` });
  await eventually(() => fs.existsSync(`${home.main}/by-user`));
  await a.ask("interrupt");
  const branch = await home.sh("git branch --show-current", workdirs[0]);
  t.regex(await eventually(() => home.sh(`git show ${branch}:shell || true`)), /\bsh$/);

  // The user moves a session to the other instance of the plugin.
  await a.ask("move", { directory: `${home.dir}/chat` });
  const moved = (await a.turn([bash(`pwd; ${scriptWriting(`${home.dir}/loose`)}`)])).at(-1);
  says(t, moved, new RegExp(`^${workdirs[0]}\n[^]*The sandbox stopped this`));

  await b.remove();
  await eventually(() => !fs.readdirSync(`${home.state}/sessions`).some((name) => name.includes(b.id.replace("_", ""))));
  await server.stop();
  t.regex(await home.sh(`git show ${branch}:shell`, home.origin), /\bsh$/);
});

test("a background command is confined, its late output is shortened, and its commit is published", async (t) => {
  const noisy = `${lines(3000, (n) => (n === 500 ? "Error: no such module" : ` ✓ case ${n}`))}2999 tests passed\n`;
  const home = await makeHome(t, { files: { noisy, "a.txt": "alpha\n", run: "#!/bin/sh\ncat noisy" } });
  const session = await (await startServer(t, home)).open();
  const inBackground = (command) => call("bash", { command, background: true });
  const late = `echo early > early.txt; ${until(`${home.tmp}/go`)}; echo late > a.txt; git commit -qam late; ./run; ${scriptWriting(`${home.dir}/loose`)}`;
  const first = await session.turn([SWITCH, call("read", { filePath: "a.txt" }), inBackground(late), bash(until("early.txt"))], "Build it");
  const { workdir, branch } = JSON.parse(first[0]);

  // Its end wakes the session, with no prompt.
  session.steps.push(call("write", { filePath: "a.txt", content: "blind" }), call("worktree", { action: "undo" }));
  put(home.tmp, { go: "" });
  await eventually(() => session.steps.length === 0);
  await session.idle();
  says(t, session.texts("user").findLast((text) => text.startsWith("<shell")), /passing lines[^]*no such module[^]{0,900}The sandbox stopped this.*\n\nExited with code 1\n<\/shell>$/);
  const [blind, undone] = session.texts("tool").slice(-2);
  says(t, blind, "Someone else has changed");
  says(t, undone, /Undid #1 "Build it.*early\.txt/);
  t.deepEqual([read(`${workdir}/a.txt`), read(`${workdir}/early.txt`), read(`${home.dir}/loose`)], ["late\n", undefined, undefined]);
  t.is(await home.sh(`git show ${branch}:a.txt`), "late");
});

test("sessions of one server wake each other, once, and a compaction shows nested instructions again", async (t) => {
  const home = await makeHome(t, { files: { "src/AGENTS.md": "Nested rule.", "src/a.txt": "alpha\n" } });
  const server = await startServer(t, home);
  const [api, web] = await Promise.all([server.open(), server.open(home.main)]);
  const [comm, look] = [(action, args) => call("agent_comm", { action, ...args }), call("read", { filePath: "src/a.txt" })];
  await web.turn([comm("identify", { name: "web" }), SWITCH, look]);
  web.steps.push({ text: "It is 8080." });
  const [answer] = await api.turn([comm("send", { surface: "agent:web", message: "Which port?", wait: 120 })]);
  says(t, answer, /^Delivered to agent:web[^]*It is 8080/);
  t.is(web.texts("user").filter((text) => text.includes("Which port?")).length, 1);

  await web.idle();
  web.steps.push({ text: `## Objective\n- Go on ${web.mark}` });
  await web.ask("compact");
  await web.idle();
  await web.turn([look]);
  says(t, web.texts("tool").at(-1), "Nested rule.");
});

test("only the argument that opencode 2 uses is judged and mended", async (t) => {
  const home = await makeHome(t);
  const { id, host, workdir } = await home.bound();
  const write = (args) => host.api("guard", { sessionId: id, major: 2, tool: "write", args });
  t.regex((await write({ filePath: "fine.txt", path: `${home.main}/new` })).reason, /main copy/);
  t.deepEqual((await write({ filePath: `${home.main}/new`, path: "fine.txt" })).changes, { path: `${workdir}/fine.txt` });
});

test("a background command that prints the host's line about a saved file is not shown a hidden one", async (t) => {
  const home = await makeHome(t, { config: { guard: { deny_paths: ["~/secret"] } } });
  const log = lines(3000, (n) => (n === 500 ? "Error: hush" : ` ✓ case ${n}`));
  put(home.dir, { secret: log, open: log });
  const { id, host } = await home.session();
  const tail = (name) => `${log.slice(-9000)}\n\n[showing lines 1-9 of 99; full output saved to ${home.dir}/${name}]`;
  const texts = ["open", "secret"].map((name) => `<shell id="${name}" state="completed" command="./run">\n${tail(name)}\n\nExited with code 1\n</shell>`);
  const [open, secret] = await host.api("adapter.v2ReviseMessages", { sessionId: id, major: 2, texts });
  t.regex(open.text, /hush[^]*\n\nExited with code 1\n<\/shell>$/);
  t.notRegex(secret.text, /hush/);
});

test("calls of one tool that share an id each get their own ending", async (t) => {
  const [began, ended] = [new Map(), []];
  const relay = {
    before: async ({ callId }, { path: file }) => began.set(callId, file),
    after: async ({ callId }) => ended.push(`${began.get(callId)} ran`),
    failed: async (_, callId) => ended.push(`${began.get(callId)} failed`),
    messages: { called() {} },
  };
  const calls = new ToolCalls({}, relay, String);
  const [a, b] = ["a", "b"].map((file) => ({ sessionID: "ses_1", id: "call_1", tool: "edit", input: { path: file } }));
  await Promise.all([calls.before(a), calls.before(b)]);
  await calls.after({ ...b, status: "error" });
  await calls.after({ ...a, status: "completed", result: { content: "" } });
  t.deepEqual(ended, ["b failed", "a ran"]);
});
