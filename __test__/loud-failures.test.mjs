import fs from "node:fs";
import test from "ava";
import { agent, comm, trySend } from "./messages/agents.mjs";
import { cli } from "./support/cli.mjs";
import { makeHome, put, read } from "./support/home.mjs";
import { declined, onEachBackend, says, scriptWriting } from "./support/sandbox.mjs";
import { commit, entries, turn } from "./support/worktrees.mjs";

/** Makes a path fail for root too. Returns what mends it. */
function spoil(path, target = path) {
  fs.renameSync(path, `${path}.aside`);
  fs.symlinkSync(target, path);
  return () => {
    fs.unlinkSync(path);
    fs.renameSync(`${path}.aside`, path);
  };
}

const bindingOf = (home, { id }) => `${home.state}/${id.replace("_", "")}.json`;

test("the store outlasts a cleanup that cannot list the worktrees", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const head = await turn(session, `${commit("work")}; git rev-parse HEAD`);
  await session.host.stop();
  const folder = `${home.worktrees}/.relay/app/worktrees`;
  fs.renameSync(`${home.worktrees}/app`, `${home.dir}/files`);
  for (const target of [folder, `${home.dir}/not-mounted`]) {
    const mend = spoil(folder, target);
    await cli(home, ["cleanup"]);
    mend();
    t.true(fs.existsSync(`${home.worktrees}/.relay/app/store/objects`), target);
  }
  fs.renameSync(`${home.dir}/files`, `${home.worktrees}/app`);
  t.is(await home.sh("git fsck --no-dangling; git rev-parse HEAD", session.workdir), head);
});

test("cleanup keeps the binding of a worktree that it cannot look at", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.host.stop();
  fs.rmSync(`${home.worktrees}/.relay`, { recursive: true });
  spoil(`${home.worktrees}/app`);
  await cli(home, ["cleanup"]);
  t.true(fs.existsSync(bindingOf(home, session)));
});

test("a damaged object is not published, and the commit follows once it is stored again", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const before = await home.sh(`git rev-parse ${session.branch}`);
  const file = await session.run('seq 10000 > n; git add n; git commit -qm n; o=$(git rev-parse HEAD:n); echo "$(git rev-parse --git-common-dir)/objects/${o:0:2}/${o:2}"');
  await home.sh(`chmod u+w '${file}'`);
  fs.truncateSync(file, 4096);
  await session.idle();
  t.is(await home.sh(`git fsck --no-dangling; git rev-parse ${session.branch}`), before);
  says(t, JSON.stringify(await session.say()), "is damaged");
  const head = await turn(session, `rm -f '${file}'; git hash-object -w n >/dev/null; git rev-parse HEAD`);
  t.is(await home.sh(`git fsck --no-dangling; git rev-parse ${session.branch}`), head);
});

test("a binding from a later release is neither taken for damaged nor replaced", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const [file, newer] = [bindingOf(home, session), '{"version": 2, "workdir": ["one", "two"]}'];
  put("/", { [file]: newer });
  declined(t, await session.bash("true"), "Upgrade the plugin");
  declined(t, await session.call("switch_project", { project_id: "app" }), "Upgrade the plugin");
  declined(t, await session.call("register_project", { dir: "other" }), "Upgrade the plugin");
  t.is(read(file), newer);
});

test("a pruned binding that cannot be read does not pass for none", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.host.stop();
  for (const [line, wanted] of [['{"version": 2}', "Upgrade the plugin"], ['{"project_id": "ap', "state file is damaged"]]) {
    fs.rmSync(bindingOf(home, session), { force: true });
    put(home.state, { retired: `<${session.id.replace("_", "")}>${line}` });
    await session.resume();
    declined(t, await session.call("write", { filePath: "stray", content: "" }), wanted);
  }
  t.is(await (await session.switch()).run("pwd"), session.workdir);
});

test("mail and agents from a later release are left as they are", async (t) => {
  const home = await makeHome(t, { empty: true });
  const recipient = await agent(home, "api");
  const folder = `${home.state}/mail/agents/${entries(`${home.state}/mail/agents`)[0]}`;
  await recipient.host.stop();
  await comm(await agent(home, "web"), "send", { surface: "api", message: "hello" });
  const [name] = entries(`${folder}/inbox`);
  const newer = '{"version": 2, "chain": "long"}';
  put(folder, { [`inbox/${name}`]: newer });
  await (await recipient.resume()).say();
  t.deepEqual(entries(`${folder}/inbox`), [name]);

  await recipient.host.stop();
  put(folder, { "agent.json": newer });
  declined(t, await (await recipient.resume()).call("agent_comm", { action: "identify" }), "Upgrade the plugin");
  await recipient.host.stop();
  await home.sh(`touch -t 200001010000 '${folder}/agent.json' '${folder}/inbox'`, home.dir);
  await cli(home, ["cleanup"]);
  t.is(read(`${folder}/agent.json`), newer);
});

test("a message that cannot be stored is not reported as sent", async (t) => {
  const home = await makeHome(t, { empty: true });
  await (await agent(home, "api")).host.stop();
  const inbox = `${home.state}/mail/agents/${entries(`${home.state}/mail/agents`)[0]}/inbox`;
  const sender = await agent(home, "web");
  await comm(sender, "send", { surface: "api", message: "one" });
  const mend = spoil(inbox);
  declined(t, await trySend(sender, "api", "two"), inbox);
  mend();
  t.regex(entries(inbox).join(), /^1\.\w+$/);
});

test("a mistake in the config does not lift the denials of [permissions]", async (t) => {
  const permissions = { enabled: true, rules: [{ action: "webfetch", effect: "deny" }] };
  const home = await makeHome(t, { config: { permissions, guard: { deny_pahts: [] } } });
  const session = await home.session();
  for (const tool of ["webfetch", "websearch", "skill", "some_mcp_tool"]) declined(t, await session.call(tool, {}), "unknown key `deny_pahts`");
  home.configure({ permissions });
  declined(t, await session.call("webfetch", {}), "until the user restarts opencode");
  await session.resume();
  t.is((await session.host.ready).permission.webfetch, "deny");
  t.is(await session.run("echo fine"), "fine");
});

test("a glob that cannot be compiled, or a scan that fails, refuses tools", async (t) => {
  const home = await makeHome(t, { config: { guard: { deny_paths: ["**/.env", "keys\\/"] } } });
  const session = await home.session();
  declined(t, await session.call("read", { filePath: ".env" }), /guard.deny_paths: the glob .*keys.* cannot be used/);
  fs.symlinkSync("code", `${home.dir}/code`);
  home.configure({ projects: { scan_dir: "~/code" } });
  declined(t, await session.bash("true"), `${home.dir}/code`);
});

onEachBackend(test, "opencode's config in the session's directory is protected behind a link", async (t, sandbox) => {
  const home = await makeHome(t, { config: { guard: { sandbox } } });
  const directory = `${home.dir}/site`;
  put(home.dir, { "dotfiles/main.json": "{}", "dotfiles/inner.json": "{}", "dotfiles/notes": "", "site/.opencode/.keep": "" });
  fs.symlinkSync("../dotfiles/main.json", `${directory}/opencode.json`);
  fs.symlinkSync("../../dotfiles/inner.json", `${directory}/.opencode/opencode.json`);
  const session = await home.session({ directory });
  for (const filePath of ["opencode.json", ".opencode/opencode.json", "../dotfiles/main.json"]) {
    await session.must("read", { filePath });
    declined(t, await session.call("write", { filePath, content: "" }), "opencode's configuration");
    t.is((await session.bash(scriptWriting(filePath))).exit, 1);
    t.is(read(`${directory}/${filePath}`), "{}");
  }
  await session.run(scriptWriting("../dotfiles/notes"));
});

test("a turn is finished although the config broke during it, and one that cannot be is reported", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.run("git commit -q --allow-empty -m work");
  home.configure("[worktree");
  await session.idle();
  t.is(await home.sh(`git log -1 --format=%s ${session.branch}`), "work");

  home.configure("");
  await session.run("touch new");
  const binding = `${home.state}/${session.name}.json`;
  const sound = read(binding);
  put("/", { [binding]: "{" });
  await session.idle();
  put("/", { [binding]: sound });
  t.regex((await session.say()).notes, /last turn got no checkpoint.*state file is damaged/);
});

test("a record and a journal from a later release are refused, whatever they hold", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.run("touch new");
  await session.idle();
  for (const [name, later] of [["checkpoints/journal.json", '{"version":9,"checkpoints":{}}'], ["record.json", '{"version":9,"needs":"more"}']]) {
    const file = `${home.worktrees}/.relay/app/worktrees/${session.name}/${name}`;
    put("/", { [file]: later });
    t.regex((await session.call("worktree", { action: "undo" })).output, /from a newer opencode-relay-plugin/);
    await session.idle();
    t.is(read(file), later);
  }
});

test("the host goes on answering while a deleted worktree is made again", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  home.configure({ worktree: { on_create: [`touch ${home.tmp}/waiting; until [ -e ${home.tmp}/go ]; do sleep 0.02; done`] } });
  await home.sh(`rm -rf ${session.workdir}`);
  const listing = session.run("ls");
  await home.sh(`until [ -e ${home.tmp}/waiting ]; do sleep 0.02; done`);
  await session.host.session();
  put(home.tmp, { go: "" });
  t.regex(await listing, /README.md/);
});
