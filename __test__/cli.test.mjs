import fs from "node:fs";
import test from "ava";
import { cli, command } from "./support/cli.mjs";
import { makeHome, put, read } from "./support/home.mjs";

test("a person lists, reads, undoes, merges, discards and cleans up", async (t) => {
  const home = await makeHome(t, { config: { worktree: { stale_days: 0 } } });
  const run = (...args) => cli(home, args);
  t.is((await run("list")).stdout, "There are no worktrees.\n");
  const session = await (await home.session({ env: { CC_SESSION_KEY: "chat" } })).switch({ worktree: "登录" });
  await session.run("printf 'new\\r\\n' > new.txt; git add -A; git commit -qm new");
  await session.say();
  await session.run("echo slip > slip.txt");
  t.regex((await run("list")).stdout, /^WORKTREE {2}STATE {2}CHANGES +USED +SIZE\napp\/登录 {2}busy {3}1 commit, 1 uncommitted file {2}just now {2}\d+ kB\n$/);
  t.like(await run("undo", "登录"), { status: 2, stderr: "error: a turn is running in app/登录. Wait for it to end\n" });
  await session.idle();

  t.is((await run("path", "app/登录")).stdout, `${session.workdir}\n`);
  t.regex((await cli(home, ["diff", "app", "src", "--stat"])).stderr, /cannot be used with/);
  put(home.tmp, { patch: (await cli(home, ["diff"], { cwd: `${session.workdir}/src` })).stdout });
  await home.sh(`git apply --check ${home.tmp}/patch`);
  t.regex(read(`${home.tmp}/patch`), /\+new\r\n/);
  t.like(await run("merge", "登录"), { status: 1 });
  t.like(JSON.parse((await run("undo", "登录", "--json")).stdout), { is_done: true, files: ["slip.txt"] });
  t.regex((await session.say()).notes, /Outside this session.*Undid/);
  await session.idle();

  t.is((await run("merge", "登录")).status, 0);
  t.is(read(`${home.main}/new.txt`), "new\r\n");
  t.like(JSON.parse((await run("list", "--json")).stdout), [{ name: "登录", state: "merged" }]);
  await run("discard", "登录");
  t.regex((await session.bash("true")).output, /was discarded/);
  await session.idle();
  t.regex((await run("cleanup", "--dry-run")).stdout, /Dry run/);
  t.regex((await run("cleanup")).stdout, /登录: removed/);
  t.regex(JSON.parse((await run("path", "登录", "--json")).stdout).error, /no worktree is named/);
});

test("an agent cannot merge through the command, even with no sandbox", async (t) => {
  const home = await makeHome(t, { config: { guard: { sandbox: "off" } } });
  const session = await home.bound();
  t.regex((await session.bash(`touch x; git add x; git commit -qm x; ${command} merge`)).output, /for the user/);
  t.false(fs.existsSync(`${home.main}/x`));
});

test("a piped diff applies, and gives the same bytes whatever they are", async (t) => {
  const home = await makeHome(t, { files: { "logo.png": Buffer.from([0, 1, 2]) } });
  await home.sh("git config diff.noprefix true");
  const session = await home.bound();
  const files = { "logo.png": Buffer.from([0, 255, 3]), "d/new.bin": Buffer.from([0, 200]), "latin1.txt": Buffer.from("caf\xe9\r\n", "latin1") };
  t.like(await cli(home, ["diff"], { cwd: session.workdir }), { stdout: "", stderr: "No changes since the base.\n" });
  put(session.workdir, files);
  await home.sh(`(cd ${session.workdir} && ${command} diff) | git apply`);
  for (const [name, bytes] of Object.entries(files)) t.deepEqual(fs.readFileSync(`${home.main}/${name}`), bytes);
});

test("watch keeps a baseline, and counts neither failed calls nor the agent's own edits", async (t) => {
  const home = await makeHome(t, { empty: true });
  const cwd = await home.repo(`${home.dir}/我的 project`);
  const watch = (args, input) => cli(home, ["watch", ...args], { cwd, input });
  t.regex((await watch(["status"])).stderr, /watch init/);
  await watch(["init"]);
  t.is(await home.sh("git status --porcelain", cwd), "?? guard_config.json\n?? opencode_target.md");

  const call = (tool, status, more) => ({ type: "tool_use", part: { tool, state: { status, input: { filePath: "opencode_target.md", oldString: "x" }, output: "", ...more } } });
  const script = (steps, effect = "") => {
    const events = steps.flatMap((calls) => [{ type: "step_start", sessionID: "ses_1" }, ...calls, { type: "step_finish" }]);
    put(home.bin, { opencode: `#!/bin/sh\necho "$@" > ${home.tmp}/argv; cat > ${home.tmp}/prompt\n${effect}\ncat <<'END'\n${events.map((event) => JSON.stringify(event)).join("\n")}\nEND\n` });
  };
  put(cwd, { "guard_config.json": '\uFEFF{\r\n"watched_files": ["*.md"], "model": "a/b", "instruct_required_reads": true}\r\n', "opencode_target.md": "user\n" });
  t.regex((await watch(["status"])).stdout, /new +README.md\n +changed +opencode_target.md/);

  script([[call("edit", "error")], [{ type: "text", part: { text: "Gave up." } }]]);
  t.like(await watch(["run", "try"]), { status: 0 });
  t.regex(read(`${home.tmp}/prompt`), /^try\n\n.*Read each[^]*- opencode_target.md/);
  script([[call("read", "error")], [call("read", "completed"), call("edit", "completed")]], "echo agent > opencode_target.md");
  const caught = await watch(["run", "again"]);
  t.regex(caught.stdout, /ACTION GUARD ERROR: opencode_target.md .* step 2/);
  t.is(caught.status, 1);
  t.is(read(`${home.tmp}/argv`), "run --format json --model a/b --session ses_1\n");

  t.like(await watch(["repl"], "one\n\ntwo\nexit\nnever\n"), { status: 0 });
  t.is(fs.readdirSync(`${cwd}/.action_guard/traces`).length, 4);
  put(cwd, { "opencode_target.md": "user again\n" });
  script([[call("bash", "completed", { input: { command: "./fix.py" } })]], "echo script > opencode_target.md");
  t.regex((await watch(["run", "- by script"])).stdout, /ACTION GUARD ERROR.*`bash`/);
  for (const tool of ["task", "subagent"]) {
    put(cwd, { "opencode_target.md": `user before the ${tool}\n` });
    script([[call("bash", "completed", { input: { command: "ls" } })], [call(tool, "completed", { input: {} })]], "echo unseen > opencode_target.md");
    t.regex((await watch(["run", "delegate"])).stdout, /Warning: opencode_target.md was edited while a subagent ran/);
  }
  await watch(["reset-session"]);
  await watch(["scan"]);
  t.like(JSON.parse((await watch(["status", "--json"])).stdout), { session_id: null, watched: 2, differences: [] });
});

/** A project in which the user has changed `notes.md`. `run` takes the script that plays opencode. */
async function audited(t) {
  const home = await makeHome(t, { empty: true });
  const cwd = `${home.dir}/project`;
  put(cwd, { "guard_config.json": '{"watched_files": ["*.md", "plan.txt"]}', "notes.md": "old\n", "other.md": "old\n" });
  const watch = (args, input) => cli(home, ["watch", ...args], { cwd, input });
  await watch(["init"]);
  put(cwd, { "notes.md": "user\n" });
  const run = (lines, args = ["run", "go"], input = "") => {
    put(home.bin, { opencode: ["#!/bin/sh", ...lines].join("\n") });
    return watch(args, input);
  };
  return { cwd, watch, run, status: async () => JSON.parse((await watch(["status", "--json"])).stdout) };
}

const [PAST, FUTURE] = [1e3, 1e13];
const step = (tool, input, start, end) =>
  [{ type: "step_start", sessionID: "ses_1" }, { type: "tool_use", part: { tool, state: { status: "completed", input, time: { start, end } } } }, { type: "step_finish" }]
    .map((event) => `echo '${JSON.stringify(event)}'`)
    .join("\n");

test("watch catches a script that deletes a changed file unread", async (t) => {
  const { run } = await audited(t);
  const { stdout, status } = await run(["rm notes.md", step("bash", { command: "./tidy" }, PAST, FUTURE)]);
  t.regex(stdout, /^ACTION GUARD ERROR: notes.md .*`bash`/);
  t.is(status, 1);
});

test("watch takes a save outside the agent's calls for the user's", async (t) => {
  const { run, status } = await audited(t);
  const saves = ["echo saved > notes.md", "echo saved > other.md"];
  t.like(await run([step("bash", { command: "./build" }, PAST, PAST), ...saves]), { status: 0 });
  t.deepEqual((await status()).differences, [["notes.md", "changed"], ["other.md", "changed"]]);
  const blind = await run(["echo saved > plan.txt", step("write", { filePath: "plan.txt" }, FUTURE, FUTURE)]);
  t.regex(blind.stdout, /^ACTION GUARD ERROR: plan.txt .*`write`/);
});

for (const signal of ["INT", "TERM"]) {
  test(`watch saves the session, the baseline and the trace on SIG${signal}`, async (t) => {
    const { cwd, run, status } = await audited(t);
    const lines = [step("read", { filePath: "notes.md" }, PAST, PAST), `kill -${signal} $PPID`, "exec sleep 600"];
    const stopped = await run(lines, ["repl"], "one\nnever\n");
    t.is(stopped.status, 1);
    t.regex(stopped.stderr, /it was interrupted/);
    t.like(await status(), { session_id: "ses_1", differences: [] });
    const traces = fs.readdirSync(`${cwd}/.action_guard/traces`).map((name) => JSON.parse(read(`${cwd}/.action_guard/traces/${name}`)));
    t.deepEqual(traces.map(({ prompt, calls }) => [prompt, calls[0].read]), [["one", ["notes.md"]]]);
  });
}

test("watch names what matches no file, and follows it once it exists", async (t) => {
  const { cwd, watch, run, status } = await audited(t);
  for (const { stdout } of [await watch(["scan"]), await watch(["status"]), await run([])]) {
    t.regex(stdout, /Warning: "plan.txt" in watched_files matches no file/);
  }
  put(cwd, { "plan.txt": "" });
  const { differences, warnings } = await status();
  t.deepEqual([differences, warnings], [[["plan.txt", "new"]], []]);
});
