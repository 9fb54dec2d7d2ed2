import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { standInHypa } from "./support/hypa.mjs";
import { onBoth } from "./support/opencode.mjs";
import { find, needs, packageRoot } from "./support/programs.mjs";
import { samples } from "./support/samples.mjs";

const LIMIT = "limit 604800000\n";

async function withStandIn(t, config) {
  const home = await makeHome(t, { config });
  const [binary, calls] = [`${home.tmp}/it's here/stand-in`, `${home.tmp}/calls`];
  put("/", { [binary]: standInHypa(calls), [`${home.bin}/noisy`]: `#!/bin/sh\ncat <<'END'\n${samples.tap.output}END` });
  return { home, binary, offered: () => read(calls)?.trim().split("\n") ?? [] };
}

test("each outcome of Hypa's has its effect", async (t) => {
  const { home, binary } = await withStandIn(t);
  const session = await home.bound({ pluginOptions: { binary } });
  const note = "[hypa Rewritten] git log -1 --grep 'init' --oneline => hypa git log -1 --grep 'init' --oneline";
  const rewritten = await session.bash("git log -1 --grep 'init' --oneline");
  t.true(rewritten.output.startsWith(`${note}\n\n${LIMIT}`) && rewritten.output.endsWith(" initial\n"), rewritten.output);
  t.is(rewritten.title, `${note}\n`);

  const hypaRewrite = { input: "false", command: 'hypa -c "false"', outcome: "GenericWrapper" };
  const output = `[hypa GenericWrapper] false => hypa -c "false"\n\n${LIMIT}[exit status 1]`;
  t.like(await session.bash("false"), { exit: 1, output, metadata: { hypaRewrite } });

  for (const word of ["pass", "unknown", "garbage", "crash"]) {
    t.like(await session.bash(`echo ${word}`), { output: `${word}\n`, metadata: { hypaRewrite: undefined } });
  }
  t.regex((await session.bash("touch deny")).output, /Hypa denies the command `touch deny`/);
  t.regex((await session.bash("touch ask")).output, /`touch ask` confirmed.*askNonInteractive/);
  t.is(await home.sh("git status --short", session.workdir), "");

  t.true((await session.run("noisy")).endsWith(samples.tap.output.trim()), "what Hypa ran is not shortened again");
  t.regex(await session.run("noisy pass"), /\[shortened;/);
  t.is(session.host.printed, "");
});

test("two sessions whose calls share an id each get their own result", async (t) => {
  const { home, binary } = await withStandIn(t);
  const host = await home.start({ pluginOptions: { binary } });
  const sessions = [await (await host.session()).switch(), await (await host.session()).switch()];
  const run = ({ id }, index) => host.ask("call", { sessionID: id, tool: "bash", args: { command: `echo ${index}` }, callID: "call_0" });
  const results = await Promise.all(sessions.map(run));
  t.deepEqual(results.map(({ metadata }) => metadata.hypaRewrite?.input), ["echo 0", "echo 1"]);
});

test("variables win over options, a bad value gives the default, and none of them touches the guard", async (t) => {
  const { home, binary } = await withStandIn(t);
  const outcome = async (env, options, command = "echo ask") => (await (await home.start({ env })).api("rewrite", { command, options })).outcome;
  t.is(await outcome({}, {}), "Passthrough");
  t.is(await outcome({ OPENCODE_HYPA_BIN: binary }, { binary: "/absent" }), "Ask");
  t.is(await outcome({}, { binary: "/absent" }), "Passthrough");
  t.is(await outcome({}, { binary, askNonInteractive: "allow" }), "GenericWrapper");
  t.is(await outcome({ OPENCODE_HYPA_ASK_NON_INTERACTIVE: "maybe" }, { binary, askNonInteractive: "allow" }), "Ask");
  t.is(await outcome({ OPENCODE_HYPA_ENABLED: "OFF" }, { binary, enabled: true }), "Passthrough");
  t.is(await outcome({ OPENCODE_HYPA_REWRITE_TIMEOUT_MS: "50" }, { binary, rewriteTimeoutMs: 9e6 }, "echo hang"), "Passthrough");

  const session = await home.bound({ pluginOptions: { binary, enabled: false } });
  t.is((await session.call("write", { filePath: `${home.main}/x`, content: "" })).status, "refused");
  home.configure({ output: { engine: "off" } });
  t.is(await outcome({}, { binary }), "Passthrough");
});

test("the binary is found on PATH, or in an installed package", async (t) => {
  const { home, binary } = await withStandIn(t, { output: { engine: "hypa" } });
  fs.symlinkSync(process.execPath, `${home.bin}/node`);
  const session = await home.session({ env: { PATH: `${home.bin}:/usr/bin:/bin` } });
  const version = async () => (await session.host.api("dialog", { name: "hypa" })).message.match(/^path: (.*)/m)[1];
  const packages = `${home.dir}/.config/opencode/node_modules/@hypabolic`;
  const script = `require("child_process").spawnSync(${JSON.stringify(binary)}, process.argv.slice(2), { stdio: "inherit" })`;
  const places = { [`${packages}/hypa/bin.js`]: script, [`${packages}/hypa-${process.platform}-${process.arch}/bin/hypa`]: read(binary), [`${home.bin}/hypa`]: read(binary) };
  for (const [file, content] of Object.entries(places)) {
    put("/", { [file]: content });
    t.is(await version(), file);
    t.true((await session.run("echo found")).endsWith(`${LIMIT}found`));
  }
});

test("Hypa rewrites no command that it would change or that is already its own, but may deny any", async (t) => {
  const { home, binary, offered } = await withStandIn(t);
  const session = await home.bound({ pluginOptions: { binary } });
  t.is((await session.bash(`touch ${home.main}/x`)).status, "refused");
  t.deepEqual(offered(), []);
  const same = { "echo '$HOME'": "$HOME", "echo *.md": "README.md", "echo a\necho b": "a\nb", "cat src/a.txt": "alpha", 'hypa -c "echo once"': `${LIMIT}once` };
  for (const [command, output] of Object.entries(same)) t.is(await session.run(command), output);
  for (const command of ["git log -p", "git log --stat"]) t.regex(await session.run(command), /^commit /);
  for (const command of ["touch deny | cat", "cat deny", "touch deny # raw", "A=1 touch ask"]) t.regex((await session.bash(command)).output, /^Hypa (denies|wants)/);
  t.is((await session.call("bash", { command: "touch deny", background: true })).status, "refused");
});

onBoth(test)("no rewrite slips past a permission rule", async (t, { runOpencode }) => {
  const { home, binary } = await withStandIn(t, { permissions: { enabled: true, rules: [{ action: "bash", resource: "touch relay*", effect: "deny" }] } });
  const config = {
    plugin: [[packageRoot, { binary }]],
    permission: { bash: { "touch general*": "deny" } },
    agent: { build: { permission: { bash: { "touch agent*": "deny" } } } },
  };
  const names = ["general", "agent", "allowed", "relay"];
  const steps = names.map((name) => ({ tool: "bash", args: { command: `touch ${name}` } }));
  const { results } = await runOpencode(home, { steps, config });
  t.deepEqual(names.map((name) => fs.existsSync(`${home.dir}/${name}`)), [false, false, true, false]);
  t.regex(results[2].text, /^\[hypa GenericWrapper\] touch allowed/);
});

onBoth(needs(test, "hypa"))("the real Hypa runs in the real opencode, confined", async (t, { runOpencode, major }) => {
  const files = { escape: '#!/bin/sh\necho x > "$(cat target)/README.md"', words: '#!/bin/sh\nprintf "<%s>" "$@"' };
  const home = await makeHome(t, { files });
  await home.commit({ target: home.main });
  const before = await home.mainCopy();
  const commands = ["git status", "./escape", `./words 'a  b' "c'd" ''`, `git log --grep "it's|more" -E`];
  const steps = [{ tool: "switch_project", args: { project_id: "app" } }, ...commands.map((command) => ({ tool: "bash", args: { command } }))];
  const { results, events, stderr } = await runOpencode(home, { steps, env: { OPENCODE_HYPA_BIN: find("hypa") } });
  t.regex(results[1].text, /^\[hypa Rewritten\] git status => hypa git status\n\n[^]*opencode\/ses/);
  t.regex(results[2].text, /^\[hypa GenericWrapper\][^]*(Read-only file system|Permission denied|not permitted)/);
  t.regex(results[2].text, major === 1 ? /(Read-only file system|Permission denied|not permitted)[^]*\[exit status \d+\]/ : /(Read-only file system|Permission denied|not permitted)[^]*Exited with code \d+/);
  t.true(results[3].text.includes("<a  b><c'd><>"), results[3].text);
  t.regex(results[4].text, /^\[hypa Rewritten\].*\n[^]*more/);
  t.deepEqual(await home.mainCopy(), before);
  t.regex(JSON.stringify(events.find((event) => ["bash", "shell"].includes(event.part?.tool)).part.state.metadata), /"hypaRewrite":\{[^}]*"outcome":"Rewritten"/);
  t.is(await home.sh("git status --short --ignored", JSON.parse(results[0].text).workdir), "");
  t.is(stderr, "");
});

onBoth(needs(test, "hypa"))("under the real Hypa, a timeout keeps the output, a job does not hang the call, and a script needs no #!", async (t, { runOpencode }) => {
  const files = { slow: "#!/bin/sh\necho so far; sleep 60", job: "#!/bin/sh\nsleep 60 &\necho $! > pid; echo started", plain: "[[ 1 ]] && echo ran" };
  const home = await makeHome(t, { files });
  const commands = [["./slow", 4000], ["./job", 30_000], ["chmod +x plain && ./plain"], ["seq -f file%g 60 | xargs touch"], ["git status"], ["kill $(cat pid)"]];
  const steps = [{ tool: "switch_project", args: { project_id: "app" } }, ...commands.map(([command, timeout]) => ({ tool: "bash", args: { command, timeout } }))];
  const { results } = await runOpencode(home, { steps, env: { OPENCODE_HYPA_BIN: find("hypa") } });
  t.regex(results[1].text, /^\[hypa [^]*\nso far\n[^]*timeout/);
  t.regex(results[2].text, /^\[hypa .*\n\nstarted\s*$/);
  t.regex(results[3].text, /^\[hypa .*\n+ran\s*$/);
  t.regex(results[5].text, /reducer=git-status/, "Hypa still knows the program");
});
