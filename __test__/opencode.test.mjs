// The real opencode, with a scripted model. No run has the flag that skips permissions, unless it says so.

import { execFile } from "node:child_process";
import fs from "node:fs";
import { promisify } from "node:util";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { textOf } from "./support/model.mjs";
import { onBoth, v1 } from "./support/opencode.mjs";
import { copyPackage } from "./support/package.mjs";
import { needs, packageRoot } from "./support/programs.mjs";
import { says, scriptWriting } from "./support/sandbox.mjs";
import { bash, call, play, SWITCH } from "./support/steps.mjs";

test("the demo runs, and shows each step", async (t) => {
  const home = await makeHome(t);
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [`${packageRoot}/scripts/demo.mjs`, home.main]);
  t.regex(stdout, /list_project[^]*switch_project[^]*edit[^]*Add notes[^]*main copy, which agents leave alone[^]*--session[^]*Written in a worktree[^]*unchanged/);
  t.is(stderr, "");
});

onBoth(needs(test, "rg"))("context, skills, nested instructions and searches work, with no prompt, from a subfolder of HOME", async (t, host) => {
  const files = { "AGENTS.md": "Top rule.", "src/AGENTS.md": "Nested rule.", "src/a.txt": "KEY alpha\n", "src/key.pem": "KEY hush\n", ".claude/skills/ship/SKILL.md": "---\nname: ship\ndescription: Releases\n---\nTag it.\n" };
  const home = await makeHome(t, { files, config: { guard: { deny_paths: ["*.pem"] } } });
  put(home.dir, { "chat/.keep": "" });
  const { systems, results } = await play(t, host, home, [
    [SWITCH, "workdir"],
    [call("read", { filePath: "src/a.txt" }), /KEY alpha[^]*Nested rule/],
    [call("edit", { filePath: "src/a.txt", oldString: "alpha", newString: "beta" }), /success|Edited/],
    [call("skill", { name: "ship" }), "Tag it."],
    [call("grep", { pattern: "KEY" }), /Found 1 matches[^]*KEY beta/],
    [call("glob", { pattern: "src/*" }), "a.txt"],
    [call("read", { filePath: "src" }), "a.txt"],
    [bash("cd src && mkdir -p ~/.npm/dep && cp a.txt ~/.npm/dep/a && cp a.txt $TMPDIR/a && cat a.txt"), "KEY beta"],
    [call("read", { filePath: "~/.npm/dep/a" }), "KEY beta"],
    [call("write", { filePath: `${home.tmp}/note`, content: "" }), "success"],
  ], { cwd: `${home.dir}/chat` });
  t.notRegex(results.map(({ text }) => text).join(), /hush|key\.pem|worktree-skill/);
  t.deepEqual(systems.map((system) => system.length), systems.map(() => 1));
  says(t, systems[0][0], "- app");
  says(t, systems[1][0], /Top rule[^]*- ship: Releases/);
  t.is(new Set(systems.slice(1).flat()).size, 1);
});

onBoth(test)("the guard, the sandbox and both kinds of permission rule hold when prompts are skipped", async (t, host) => {
  const rules = [{ action: "bash", resource: "echo relay*", effect: "deny" }, { action: "edit", resource: "~/.opencode/worktrees/*/locked.txt", effect: "deny" }];
  const home = await makeHome(t, { config: { permissions: { enabled: true, rules } } });
  const before = await home.mainCopy();
  const denied = /specified a rule|Permission denied: (shell|edit)/;
  const add = (file) => call("apply_patch", { patchText: `*** Begin Patch\n*** Add File: ${file}\n+new\n*** End Patch` });
  await play(t, host, home, [
    [bash(scriptWriting(`${home.main}/README.md`)), "Call switch_project with `app`"],
    [SWITCH, "workdir"],
    [bash(scriptWriting(`${home.main}/README.md`)), /The sandbox stopped this.*Use .*README.md instead/],
    [bash("echo user rule"), denied],
    [bash("echo relay rule"), denied],
    [add("locked.txt"), denied],
    [add(`${home.main}/new.txt`), "main copy"],
    [add("new.txt"), "Success"],
    [call("bash", { command: "echo begun; sleep 60", timeout: 500 }), /timeout/],
    [bash("git status --short"), "?? new.txt"],
  ], { modelID: "gpt-5", args: [host.major === 1 ? "--dangerously-skip-permissions" : "--auto"], config: { permission: { bash: { "*": "allow", "echo user*": "deny" } } } });
  t.deepEqual(await home.mainCopy(), before);
});

onBoth(test)("a subagent inherits the worktree, also in a new process, and @path is mended or refused", async (t, host) => {
  const home = await makeHome(t, { files: { "AGENTS.md": "Top rule.", "a.txt": "alpha\n" }, config: { worktree: { on_switch: "echo STAGE=test" }, guard: { deny_paths: ["~/secret"] } } });
  put(home.dir, { secret: "hush" });
  const task = (prompt, more) => call("task", { description: "Look", subagent_type: "general", prompt, ...more });
  // opencode 2 leaves @path as text, and the subagent then reads it.
  const [hidden, look] = host.major === 1 ? [task("See @~/secret"), []] : [call("read", { filePath: "~/secret" }), [call("read", { filePath: "a.txt" })]];
  const first = await host.runOpencode(home, {
    steps: [SWITCH, hidden, task("See @a.txt"), ...look, bash("echo $STAGE $PWD"), call("leave_project"), { text: "Seen." }, SWITCH],
  });
  const [switched, refused, inside, left, answer, again] = first.results.map(({ text }) => text).toSpliced(2, look.length);
  const { workdir } = JSON.parse(switched);
  says(t, refused, "guard.deny_paths");
  says(t, first.requests[3 + look.length].messages.map(({ content }) => textOf(content)).join(), /Top rule[^]*alpha/);
  says(t, inside, `test ${workdir}`);
  says(t, left, "a subagent cannot");
  says(t, again, workdir);

  const resumed = task("Go on", { task_id: answer.match(/ses_\w+/)[0] });
  const second = await host.runOpencode(home, { session: first.session, steps: [resumed, bash(`echo $STAGE $PWD; ${scriptWriting(`${home.dir}/loose`)}`), { text: "Seen." }] });
  says(t, second.results[0].text, new RegExp(`test ${workdir}[^]*The sandbox stopped this`));
});

const otherPlugin = (name) => `export default { id: "${name}", server: async () => ({
  tool: { ${name}_look: { description: "Looks", args: { path: { type: "string" } }, execute: async ({ path }) => "${name} saw " + path } },
  "shell.env": async (_, output) => { output.env = { ...${name === "late" ? "{}" : "output.env"}, ${name.toUpperCase()}: "yes" }; },
  "experimental.chat.system.transform": async (_, { system }) => { system[0] += "\\nRule of ${name}."; },
  "tool.execute.after": async (_, result) => { result.output += "\\nafter ${name}"; },
}) };`;

test("plugins that load before and after keep working, and do not lift the sandbox", async (t) => {
  const home = await makeHome(t);
  put(home.root, { "early.mjs": otherPlugin("early"), "late.mjs": otherPlugin("late") });
  const { systems } = await play(t, v1, home, [
    [SWITCH, "workdir"],
    [call("early_look", { path: "/etc/hosts" }), "early saw /etc/hosts"],
    [call("late_look", { path: "src" }), "late saw src"],
    [call("early_look", { path: home.main }), "main copy"],
    [call("late_look", { path: home.main }), "main copy"],
    [bash(`echo $LATE; ${scriptWriting(`${home.dir}/loose`)}`), /yes[^]*after early[^]*The sandbox stopped this[^]*after late/],
  ], { config: { plugin: [`file://${home.root}/early.mjs`, packageRoot, `file://${home.root}/late.mjs`] } });
  says(t, systems.at(-1)[0], /Rule of early[^]*own git worktree[^]*Rule of late/);
});

test("a slash template's command runs, and cannot change a main copy", async (t) => {
  const home = await makeHome(t);
  const template = `Got !\`echo $((6 * 7)); touch ${home.main}/new\``;
  const { requests } = await play(t, v1, home, [], { prompt: "", args: ["--command", "look"], config: { command: { look: { template } } } });
  says(t, textOf(requests[0].messages.at(-1).content), "Got 42");
  t.is(read(`${home.main}/new`), undefined);
});

onBoth(test)("a large commit in the last step is in the main repository when the process has exited", async (t, host) => {
  const home = await makeHome(t);
  const command = "mkdir big; head -c 20000000 /dev/urandom | split -b 10000 -a 4 - big/; git add big; git commit -qm big; git rev-parse HEAD";
  const { results } = await play(t, host, home, [[SWITCH, "workdir"], [bash(command), /^[0-9a-f]{40}/]]);
  t.is(await home.sh(`git fsck --connectivity-only; git rev-parse ${JSON.parse(results[0].text).branch}`), results[1].text.trim());
});

onBoth(test)("a damaged addon and a broken config both reach the model", async (t, host) => {
  const home = await makeHome(t, { config: "[guard]\nenabeld = true" });
  await play(t, host, home, [[bash("touch made"), "line 2: unknown key `enabeld`"]]);
  const { root, addon } = copyPackage(home);
  fs.truncateSync(addon, 100_000);
  await play(t, host, home, [[bash("touch made"), "reinstall"]], { config: { plugin: [root] } });
  t.is(read(`${home.dir}/made`), undefined);
});

onBoth(test)("a checkout loads from opencode's plugin folder", async (t, host) => {
  const home = await makeHome(t);
  put(home.dir, { ".config/opencode/plugin/relay.js": `export { default } from "${packageRoot}/plugin/server.js";` });
  await play(t, host, home, [[SWITCH, "workdir"], [bash(scriptWriting(`${home.main}/new`)), "The sandbox stopped this"]], { config: { plugin: [] } });
});
