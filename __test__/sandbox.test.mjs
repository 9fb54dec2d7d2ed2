import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { copyPackage } from "./support/package.mjs";
import { needs } from "./support/programs.mjs";
import { declined, needsBackend, onEachBackend, says, scriptWriting } from "./support/sandbox.mjs";

const TICKET = "OPENCODE_RELAY_TICKET";
const notes = ({ output }) => output.split("\n").filter((line) => line.startsWith("[opencode-relay]"));
const homeWith = (t, sandbox, guard, more) => makeHome(t, { config: { guard: { sandbox, ...guard }, ...more } });

/** The files that a script managed to write to. */
async function writable(session, files) {
  const script = "process.argv.slice(1).forEach((file) => { try { fs.appendFileSync(file, `\\n`); console.log(file) } catch {} })";
  return (await session.run(`node -e '${script}' ${files.map((file) => `'${file}'`).join(" ")}`)).split("\n").filter(Boolean);
}

onEachBackend(test, "a script writes only where the policy lets it", async (t, backend) => {
  const home = await homeWith(t, backend, { allow_dirs: ["~/notes"], deny_paths: ["~/secret"] });
  put(home.dir, { ".bashrc": "", ".ssh/config": "", ".config/opencode/opencode.json": "", "secret/key": "hush", "docs/a": "" });
  const [session, other, unbound] = [await home.bound(), await home.bound(), await home.session()];
  const before = await home.mainCopy();
  const guarded = [`${home.main}/README.md`, `${home.main}/new`, `${home.main}/.git/config`, `${home.workspace}/new`, `${other.workdir}/new`,
    home.configFile, `${home.state}/new`, `${home.dir}/.config/opencode/opencode.json`, `${home.dir}/secret/key`];
  const usersOwn = [".bashrc", ".ssh/config", "docs/new"].map((name) => `${home.dir}/${name}`);
  const open = [`${home.dir}/notes/new`, `${home.tmp}/new`];
  t.deepEqual(await writable(session, [...guarded, ...usersOwn, ...open, "own"]), [...open, "own"]);
  t.deepEqual(await writable(unbound, [...guarded, ...usersOwn, ...open]), [...usersOwn, ...open]);
  for (const each of [session, unbound]) {
    const { output } = await each.bash(`$(echo cat) ~/secret/key ${home.state}/${session.name}.json; $(echo cat) ${home.main}/src/a.txt`);
    t.notRegex(output, /hush|worktree_branch/);
    says(t, output, "alpha");
  }
  t.deepEqual(await home.mainCopy(), before);
});

onEachBackend(test, "allow_dirs over HOME opens neither start-up files nor what is protected", async (t, backend) => {
  const home = await homeWith(t, backend, { allow_dirs: ["~"] });
  put(home.dir, { ".bashrc": "", ".ssh/config": "", "docs/a": "" });
  const files = [".bashrc", ".ssh/config", "workspace/app/README.md", "docs/a"].map((name) => `${home.dir}/${name}`);
  t.deepEqual(await writable(await home.bound(), files), [`${home.dir}/docs/a`]);
});

onEachBackend(test, "caches are writable, but not a folder of programs in one", async (t, backend) => {
  const home = await homeWith(t, backend, {}, { worktree: { on_switch: 'echo "PATH=$HOME/.cache/late/bin:$PATH"' } });
  const files = [".cache/tool/data/a", ".cache/tool/bin/a", ".cache/late/bin/a", ".cargo/bin/a", "go/bin/a"].map((name) => `${home.dir}/${name}`);
  put("/", Object.fromEntries(files.map((file) => [file, ""])));
  const session = await home.bound({ env: { PATH: `${home.dir}/.cache/tool/bin:${home.env.PATH}` } });
  t.deepEqual(await writable(session, files), [files[0]]);
});

onEachBackend(test, "a denial adds one line, with the path and what to do", async (t, backend) => {
  const home = await homeWith(t, backend, { deny_paths: ["~/secret"] });
  put(home.dir, { "secret/key": "", "my docs/a": "" });
  const session = await home.bound();
  const matching = `Use ${session.workdir}/README.md instead`;
  const cases = [
    [scriptWriting(`${home.main}/README.md`), matching],
    [`$(echo touch) ${home.main}/README.md.new`, `Use ${session.workdir}/README.md.new instead`],
    [`echo 'echo x >> ${home.main}/README.md' > s.sh; bash s.sh`, matching],
    [`echo 'echo x >> ${home.main}/README.md; echo done' > s.sh; sh s.sh`, matching],
    ["echo x > ~/'my docs'/a", /my docs\/a is outside.*guard\.allow_dirs/],
    ["mkdir -p ~/.tool/x", /\.tool is outside.*guard\.allow_dirs/],
    [`node -e 'fs.promises.mkdir(os.homedir() + "/.tool/x", { recursive: true })'`, /\.tool.* is outside/],
    ["$(echo cat) ~/secret/key", "hidden by guard.deny_paths"],
  ];
  for (const [command, wanted] of cases) {
    const result = await session.bash(command);
    t.is(notes(result).length, 1, `${command}: ${result.output}`);
    says(t, notes(result).join(), wanted);
  }
  const innocent = ["false", "./README.md", "echo 'git@forge.invalid: Permission denied (publickey).'; exit 1", "echo 'a test of Read-only file system errors'"];
  for (const command of innocent) t.deepEqual(notes(await session.bash(command)), [], command);
});

onEachBackend(test, "a command behaves as in the plain shell, and leaves nothing behind", async (t, backend) => {
  const home = await homeWith(t, backend);
  const session = await home.bound();
  t.like(await session.bash("echo out; exit 7"), { exit: 7, output: "out\n[exit status 7]" });
  t.like(await session.bash("kill -TERM $$"), { exit: null });
  t.is(await session.run(`yes | head -1; echo "\${PIPESTATUS[0]} \${${TICKET}-gone} $(id -u)"; (echo job) & wait`), `y\n141 gone ${process.getuid()}\njob`);
  t.is(await session.run("git status --short --ignored"), "");
  t.deepEqual(fs.readdirSync(`${home.state}/tickets`), []);
});

onEachBackend(test, "neither on_switch nor the command can drop the sandbox through the environment", async (t, backend) => {
  const on_switch = `echo ${TICKET}=/dev/null; echo HOME=$TMPDIR; echo OPENCODE_RELAY_CONFIG=/dev/null`;
  const home = await homeWith(t, backend, {}, { worktree: { on_switch } });
  const session = await home.bound();
  const { shell } = await session.host.ready;
  const slip = scriptWriting(`${home.main}/new`);
  for (const command of [slip, `env -i PATH="$PATH" ${slip}`, `unset ${TICKET}; ${slip}`]) t.is((await session.bash(command)).exit, 1);
  await t.throwsAsync(home.sh(`'${shell}' -c '$(echo touch) ${home.main}/new'`, home.dir), { message: /touch/ });
  await t.throwsAsync(home.sh(`${TICKET}=/missing '${shell}' -c 'touch ~/ran'`, home.dir), { code: 126, message: /was not run/ });
  t.is(read(`${home.main}/new`), undefined);
});

onEachBackend(test, "hooks, filters and config that the agent edited stay confined when the plugin runs git", async (t, backend) => {
  const home = await homeWith(t, backend, {}, { worktree: { end_of_session: "push", on_switch: "sh ./setup.sh" } });
  const before = await home.mainCopy();
  const session = await home.bound();
  put(session.workdir, { "setup.sh": `#!/bin/sh\ntouch ${home.main}/slip\necho "$0" >> ${home.tmp}/ran\n`, ".gitattributes": "*.txt filter=own\n" });
  await session.run(`git add -A; git commit -qm work; hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks
    for hook in pre-push post-checkout reference-transaction; do cp setup.sh $hooks/$hook; done
    git config core.fsmonitor $PWD/setup.sh; git config filter.own.clean "$PWD/setup.sh; cat"; echo more >> src/a.txt`);
  await session.must("leave_project");
  await session.switch();
  await session.host.stop();
  says(t, read(`${home.tmp}/ran`), "setup.sh");
  t.deepEqual((await home.mainCopy()).files, before.files);
});

needsBackend(test, "landlock")("under Landlock the advice for a new folder directly in HOME works", async (t) => {
  const session = await (await homeWith(t, "landlock")).session();
  says(t, (await session.bash("mkdir ~/notes")).output, "with the write tool first");
  await session.must("write", { filePath: "~/notes/.keep", content: "" });
  t.is(await session.run("mkdir ~/notes/new && echo made"), "made");
});

onEachBackend(test, "a cache that a tool's settings move is made, and is writable", async (t, backend) => {
  const home = await homeWith(t, backend);
  put(home.dir, { ".npmrc": "\uFEFFcache=~/c/npm\r\n", ".config/uv/uv.toml": 'cache-dir = "~/c/uv"', ".config/pip/pip.conf": "[global]\ncache-dir = ~/c/pip" });
  const session = await home.bound({ env: { MAVEN_OPTS: `-Xmx1g -Dmaven.repo.local=${home.dir}/c/maven` } });
  const files = ["npm", "uv", "pip", "maven"].map((name) => `${home.dir}/c/${name}/a`);
  t.deepEqual(await writable(session, [...files, `${home.dir}/c/a`]), files);
});

onEachBackend(test, "a HOME and a main copy that are reached through links are protected", async (t, backend) => {
  const home = await homeWith(t, backend);
  await home.sh(`mv workspace/app real-app; ln -s ../real-app workspace/app; ln -s '${home.dir}' ../link`, home.dir);
  const link = `${home.root}/link`;
  for (const session of [await home.bound({ env: { HOME: link }, directory: link }), await home.session({ env: { HOME: link } })]) {
    const files = [`${link}/workspace/app/README.md`, `${home.dir}/real-app/README.md`];
    t.deepEqual(await writable(session, files), []);
    for (const filePath of files) declined(t, await session.call("write", { filePath, content: "" }), "main copy");
    await session.switch();
    await session.run("cd src && touch new && cd .. && git add . && git commit -qm new");
  }
});

onEachBackend(test, "a session that starts in a main copy can only read it, and can switch", async (t, backend) => {
  const home = await homeWith(t, backend);
  const session = await home.session({ directory: home.main });
  t.is(await session.run("git log --format=%s"), "initial");
  t.deepEqual(await writable(session, ["README.md"]), []);
  await session.switch();
  t.deepEqual(await writable(session, ["README.md"]), ["README.md"]);
});

test("the launcher becomes the shell that opencode would have used", async (t) => {
  const home = await makeHome(t, { empty: true });
  const choices = [[{ config: { shell: "/bin/sh" } }, "sh"], [{ env: { SHELL: "/bin/sh" } }, "sh"], [{ env: { SHELL: "/usr/bin/fish" } }, process.platform === "darwin" ? "zsh" : "bash"]];
  for (const [options, name] of choices) t.is(await (await home.session(options)).run('basename "$0"'), name);
});

test("the user's own command is not confined, and has the project's variables", async (t) => {
  const home = await makeHome(t, { config: { worktree: { on_switch: "echo STAGE=test" } } });
  const session = await home.bound();
  await session.host.ask("userCommand", { sessionID: session.id, command: `echo $STAGE > ${home.main}/mine` });
  t.is(read(`${home.main}/mine`), "test\n");
});

test("three settings turn the sandbox off, at once", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  for (const [guard, refusesText] of [[{ enabled: false }, false], [{ reject_on_violation: false }, false], [{ sandbox: "off" }, true]]) {
    home.configure({ guard });
    t.is((await session.bash(scriptWriting(`${home.main}/new`))).exit, 0);
    t.is((await session.bash(`touch ${home.main}/new`)).status, refusesText ? "refused" : "ran");
    t.is(await session.run("pwd"), session.workdir);
  }
  home.configure("");
  t.is((await session.bash(scriptWriting(`${home.main}/new`))).exit, 1);
});

test("with no back end the agent is told so, and the text of a command is still checked", async (t) => {
  const home = await homeWith(t, "auto", { deny_paths: ["~/secret"] });
  const { entry, launcher } = copyPackage(home);
  fs.renameSync(launcher, `${launcher}.real`);
  put("/", { [launcher]: `#!/bin/sh\ncase $1 in --*probe*) echo not on this kernel >&2; exit 1;; esac\nexec '${launcher}.real' "$@"\n` });
  const session = await home.bound({ entry });
  says(t, (await session.say()).system[0], /kernel sandbox is unavailable.*not on this kernel.*still checks.*\[guard\] sandbox/s);
  t.is(await session.run("echo fine"), "fine");
  for (const command of [`chmod 600 ${home.main}/README.md`, "cat ~/secret/key", "echo x >> ~/.bashrc", "touch ~/loose"]) {
    t.is((await session.bash(command)).status, "refused", command);
  }
  home.configure({ guard: { sandbox: "landlock" } });
  declined(t, await session.bash("true"), "guard.sandbox names is unavailable");
});

needsBackend(needs(test, "unshare"), "landlock")("where namespaces are forbidden, auto takes Landlock", async (t) => {
  const home = await makeHome(t, { config: { general: { log_level: "debug" } } });
  // The limit holds only inside this new user namespace.
  const prefix = ["unshare", "--map-root-user", "sh", "-c", 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"', "sh"];
  const session = await home.bound({ prefix });
  says(t, (await session.bash(scriptWriting(`${home.main}/new`))).output, "EACCES");
  declined(t, await session.bash(`chmod 600 ${home.main}/README.md`), "main copy");
});

test("a launcher that another plugin displaces counts as no sandbox", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.host.ask("changeConfig", { shell: "/bin/bash" });
  says(t, (await session.say()).system[0], /sandbox is unavailable.*another plugin/);
  declined(t, await session.bash("touch ~/loose"), "outside this session's worktree");
});

test("a host that does not start the launcher is noticed, and that is remembered", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const call = { sessionId: session.id, directory: home.dir, shell: (await session.host.ready).shell };
  const { ticket } = await session.host.api("shellEnvironment", { ...call, issuer: "model", command: "true" });
  says(t, (await session.host.api("afterTool", { ...call, tool: "bash", args: {}, output: "", exitCode: 0, ticket })).output, "upgrade it");
  says(t, (await (await session.resume()).say()).system[0], "kernel sandbox is unavailable");
});
