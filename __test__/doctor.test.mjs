import fs from "node:fs";
import test from "ava";
import { cli } from "./support/cli.mjs";
import { makeHome, put } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";
import { onBoth, prepareOpencode, v1 } from "./support/opencode.mjs";
import { built, run } from "./support/packages.mjs";
import { packageRoot } from "./support/programs.mjs";

async function doctor(home, { opencode = `${home.dir}/none`, ...options } = {}) {
  const { stdout, status } = await cli(home, ["doctor", "--json", "--opencode", opencode], options);
  const { findings } = JSON.parse(stdout);
  const about = (check) => findings.filter((one) => one.check === check).map((one) => `${one.level}: ${one.summary} -> ${one.remedy}`).join("\n");
  return { status, findings, about };
}

/** For a real opencode that has only the plugins of the HOME's own config. */
async function withOpencode(t, home, { command }) {
  const model = await startModel([]);
  t.teardown(model.close);
  return { opencode: command[0], env: prepareOpencode(home, model.url, { config: { plugin: undefined } }), model };
}

onBoth(test.serial)("doctor sees whether opencode really loads the plugin", async (t, host) => {
  const home = await makeHome(t);
  const options = await withOpencode(t, home, host);
  // It is listed, and has the right name, but opencode skips it without a word.
  const manifest = { name: "opencode-relay-plugin", exports: { "./server": "./server.js" } };
  put(home.dir, { "broken/package.json": JSON.stringify(manifest), "broken/server.js": "throw new Error()" });
  put(home.dir, { ".config/opencode/opencode.json": JSON.stringify({ plugin: [`${home.dir}/broken`] }) });
  const before = await doctor(home, options);
  t.is(before.status, 1);
  t.regex(before.about("opencode"), /^problem: .* does not load the plugin, so nothing is guarded, though opencode.json lists .* -> Run `opencode-relay init`/);

  await cli(home, ["init"]);
  const after = await doctor(home, options);
  t.deepEqual(after.findings.filter(({ level, check }) => level !== "ok" && check !== "disk"), []);
  t.is(after.status, 0);
  t.regex(after.about("opencode"), /loads this installation/);
  t.regex(after.about("sandbox"), /one in .*workspace was refused \((Read-only file system|Permission denied)\)/);
  t.deepEqual([fs.readdirSync(home.workspace), fs.readdirSync(home.worktrees), options.model.seen.requests], [["app"], [], []]);
});

test.serial("it notices a later plugin that takes the shell away", async (t) => {
  const home = await makeHome(t);
  put(home.dir, {
    "shell.js": 'export const Shell = async () => ({ config: async (config) => { config.shell = "/bin/sh"; } });',
    ".config/opencode/opencode.json": JSON.stringify({ plugin: [packageRoot, `${home.dir}/shell.js`] }),
  });
  t.regex((await doctor(home, await withOpencode(t, home, v1))).about("opencode"), /problem: its shell is not the launcher[^]*warning: tui.json does not list/);
});

test("each fault of the config, the projects and the state is named, with a remedy", async (t) => {
  const items = [{ id: "app", base_branch: "nope" }, { id: "gone" }, { id: "open" }];
  const home = await makeHome(t, { config: { projects: { items }, guard: { sandbox: "off", allow_paths: ["~/workspace/open"] } } });
  for (const name of ["open", "forgotten"]) await home.repo(`${home.workspace}/${name}`);
  put(home.state, { "ses1.json": "{" });
  put(home.dir, { ".gitconfig": "[user]\nuseConfigOnly = true\n" });
  const { about, findings, status } = await doctor(home, { cwd: home.tmp });
  t.is(status, 1);
  t.regex(about("projects"), /problem: app: .*"nope", names no commit there -> Correct/);
  t.regex(about("projects"), /problem: gone: .* cannot be opened/);
  t.regex(about("projects"), /warning: open: guard.allow_paths[^]*git knows no author[^]*does not list forgotten/);
  t.regex(about("config"), /warning: a session that starts here/);
  t.regex(about("sandbox"), /^warning: the config turns it off/);
  t.regex(about("state"), /^warning: .*ses1.json is damaged/);
  t.regex(about("opencode"), /^problem: .* was not found/);
  t.true(findings.every(({ level, remedy }) => (level === "ok") === (remedy === null)));

  home.configure("[guard]\ndeny_pahts = []");
  t.regex((await cli(home, ["doctor"], { env: { PATH: home.bin } })).stdout, /problem +config +.*line 2: unknown key.*\n +-> Mend[^]*problem +git /);
});

test("a launcher that confines nothing, or is missing, is a problem", async (t) => {
  const home = await makeHome(t);
  const copy = `${home.root}/copy`;
  fs.cpSync(`${packageRoot}/bin/opencode-relay`, `${copy}/bin/opencode-relay`);
  put(copy, { [built.addon]: "", "bin/opencode-relay-shell": '#!/bin/sh\n[ "$1" = -c ] || exit 0\nexec sh "$@"\n' });
  const report = () => run(`${copy}/bin/opencode-relay`, ["doctor", "--opencode", `${copy}/none`], { cwd: home.dir, env: home.env }).catch((error) => error.stdout);
  t.regex(await report(), /problem +sandbox +\w+: a command could write in .*workspace/);
  t.deepEqual(fs.readdirSync(home.workspace), ["app"]);
  fs.rmSync(`${copy}/bin/opencode-relay-shell`);
  t.regex(await report(), /problem +sandbox +.*launcher is missing.*\n +-> Reinstall/);
});

test("Hypa and the multiplexers are tried, and only ever warned of", async (t) => {
  const home = await makeHome(t, { config: { output: { engine: "hypa" } } });
  put(home.bin, { tmux: "#!/bin/sh\necho no server running >&2; exit 1\n" });
  const env = { OPENCODE_HYPA_BIN: `${home.bin}/hypa`, TMUX: `${home.tmp}/socket,1,0`, TMUX_PANE: "%0" };
  const failing = await doctor(home, { env });
  t.regex(failing.about("hypa"), /^warning: .*hypa was not found.* -> Install Hypa/);
  t.regex(failing.about("terminals"), /^warning: The panes of tmux were not searched: .*no server running/);

  put(home.bin, { hypa: "#!/bin/sh\necho 1.2.0\n", tmux: "#!/bin/sh\n" });
  const working = await doctor(home, { env });
  t.regex(working.about("hypa"), /^ok: 1.2.0 at /);
  t.regex(working.about("terminals"), /^ok: no pane/);
});
