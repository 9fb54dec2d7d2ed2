import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { declined, says } from "./support/sandbox.mjs";

const ids = async (session) => JSON.parse(await session.must("list_project")).map(({ id }) => id);
const logIn = (folder) => fs.readdirSync(folder).map((name) => read(`${folder}/${name}`)).join("");

test("with no config file, the repositories in ~/workspace are the projects", async (t) => {
  const home = await makeHome(t);
  await home.repo(`${home.workspace}/我的 项目`);
  put(home.workspace, { "notes/a.txt": "", "loose.txt": "" });
  const session = await home.session();
  t.deepEqual(await ids(session), ["app", "我的 项目"]);
  await session.switch({ project_id: "我的 项目" });
  t.is(await session.run("pwd"), session.workdir);
});

test("a mistake in the config refuses writes and commands until it is mended, with no restart", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const mistakes = [
    ["[guard]\ndeny_pahts = []\n", "line 2: unknown key `deny_pahts`; the nearest valid key is `deny_paths`"],
    ["\n\n[guard\n", "line 3"],
    ['[worktree]\nstale_days = "7"\n', "line 2 (stale_days): invalid type"],
    ['[worktree]\ndeny_paths = ["~/.aws"]\n', "line 2: unknown key `deny_paths`; it belongs under [guard]"],
    ['[[projects.items]]\nname = "x"\n', "line 1: missing field `id`"],
  ];
  for (const [text, cause] of mistakes) {
    home.configure(text);
    const wanted = `${home.configFile}: ${cause}`;
    declined(t, await session.bash("touch made"), wanted);
    declined(t, await session.call("write", { filePath: "made", content: "" }), wanted);
    declined(t, await session.call("list_project"), wanted);
    says(t, (await session.say()).system[0], wanted);
    says(t, await session.must("read", { filePath: home.configFile }), "<content>");
  }
  t.false(fs.existsSync(`${session.workdir}/made`));
  home.configure("");
  t.is(await session.run("pwd"), session.workdir);
  t.is(session.host.printed, "");
});

test("a config that is a dangling link or a folder does not pass for the defaults", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await home.sh(`mkdir -p "$(dirname '${home.configFile}')"; ln -s ~/dotfiles/relay.toml '${home.configFile}'`);
  declined(t, await session.call("list_project"), "dotfiles/relay.toml, which does not exist");
  await home.sh(`rm '${home.configFile}'; mkdir '${home.configFile}'`);
  declined(t, await session.bash("true"), home.configFile);
});

test("a process that starts on a broken config is sandboxed once that is mended", async (t) => {
  const home = await makeHome(t, { config: "[guard" });
  const session = await home.session();
  t.is((await session.host.ask("userCommand", { sessionID: session.id, command: "echo mine" })).output, "mine\n");
  home.configure("");
  await session.switch();
  t.not((await session.bash(`sh -c "$(echo touch) ${home.main}/x"`)).exit, 0);
  t.false(fs.existsSync(`${home.main}/x`));
});

test("the folders, the project list and the branch prefix follow the config, and its edits", async (t) => {
  const home = await makeHome(t, { empty: true });
  await home.repo(`${home.dir}/code/app`);
  const file = `${home.dir}/relay.toml`;
  const text = `[paths]\nworkspace_root = "~/code"\nworktree_root = "trees"\nstate_dir = "~/state"\n[worktree]\nbranch_prefix = "bot/"
[[projects.items]]\nid = "app"\nname = "应用"\ndescription = "Sells things"\n`;
  put("/", { [file]: `\uFEFF${text.replaceAll("\n", "\r\n")}` });
  const session = await home.bound({ env: { OPENCODE_RELAY_CONFIG: file } });
  t.deepEqual([session.workdir, session.branch], [`${home.dir}/trees/app/${session.name}`, `bot/${session.name}`]);
  t.is(fs.statSync(`${home.dir}/state`).mode & 0o777, 0o700);
  t.deepEqual(JSON.parse(await session.must("list_project")), [{ id: "app", name: "应用", description: "Sells things" }]);
  declined(t, await session.call("write", { filePath: file, content: "" }), "the plugin's configuration");
  fs.appendFileSync(file, "[list]\ninclude_description = false\n");
  t.deepEqual(JSON.parse(await session.must("list_project")), [{ id: "app", name: "应用" }]);
});

test("a session outside general.home, or with the plugin off, is left alone", async (t) => {
  for (const general of [{ home: "~/elsewhere" }, { enabled: false }]) {
    const home = await makeHome(t, { config: { general: { ...general, log_level: "debug" } } });
    const session = await home.session();
    t.deepEqual((await session.say()).system, ["You are opencode."]);
    const offered = await session.host.api("toolDefinitions", { directory: home.dir });
    t.deepEqual(offered.map(({ name }) => name), general.home ? ["agent_comm"] : []);
    await session.run(`touch ${home.main}/x`);
    says(t, logIn(`${home.state}/logs`), "opted out");
  }
});

test("the debug log is logfmt, shows git steps and decisions, and holds no environment value", async (t) => {
  const on_switch = ["cat ~/values", "cat ~/values; cat ~/values >&2; exit 3"];
  const home = await makeHome(t, { config: { general: { log_level: "debug", log_file: "~/logs" }, worktree: { on_switch } } });
  put(home.dir, { values: "TOKEN=hush-one\n" });
  const session = await home.bound({ env: { INHERITED: "hush-two" } });
  t.is(await session.run("echo $TOKEN"), "hush-one");
  await session.call("write", { filePath: `${home.main}/new\nline`, content: "" });
  await session.host.stop();
  t.regex(fs.readdirSync(`${home.dir}/logs`)[0], /^relay-\d{4}-\d\d-\d\d\.log$/);
  const log = logIn(`${home.dir}/logs`);
  const shape = /^ts=\S+Z level=(debug|info|warn|error) logger=\S+( [\w.]+=("([^"\\]|\\.)*"|[^\s"]+))+$/;
  t.deepEqual(log.trimEnd().split("\n").filter((line) => !shape.test(line)), []);
  for (const wanted of ['msg="config loaded"', /fetch/, "msg=allowed", "msg=refused", "msg=switched"]) says(t, log, wanted);
  t.notRegex(log, /hush/);
  t.is(session.host.printed, "");
});

test("a log folder that cannot be made harms nothing", async (t) => {
  const home = await makeHome(t, { config: { general: { log_level: "debug", log_file: "~/.gitconfig/logs" } } });
  const session = await home.bound();
  t.is(await session.run("echo fine"), "fine");
  t.is(session.host.printed, "");
});

test("[permissions] rules go after the user's own, and only when enabled", async (t) => {
  const rules = [{ action: "shell", resource: "git push*", effect: "ask" }, { action: "webfetch", effect: "deny" }];
  const home = await makeHome(t, { empty: true, config: { permissions: { enabled: true, rules } } });
  const start = async () => (await (await home.start({ config: { permission: { bash: "allow", external_directory: "deny" } } })).ready).permission;
  const { bash, webfetch, external_directory } = await start();
  t.deepEqual(Object.entries(bash), [["*", "allow"], ["git push*", "ask"]]);
  t.is(webfetch, "deny");
  t.deepEqual(Object.entries(external_directory), [["*", "deny"], [`${home.state}/sessions/*/output/*`, "allow"], [`${home.worktrees}/*`, "allow"]]);
  home.configure({ permissions: { rules } });
  t.is((await start()).bash, "allow");
});
