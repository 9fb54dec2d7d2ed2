// What the plugin adds to every request, command and process.

import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { put } from "../__test__/support/home.mjs";
import { opencode, runOpencode } from "../__test__/support/opencode.mjs";
import { find, packageRoot } from "../__test__/support/programs.mjs";
import { duration, median, race, ratioRow, row, samples, verdict } from "./measure.mjs";

/** @typedef {import("./workbench.mjs").Workbench} Workbench */

const PEERS = `${packageRoot}/target/bench-peers`;
const COMMANDS = [
  "git status",
  "npm test",
  "cd crates && cargo build --release 2>&1 | tail -20",
  "grep -rn 'TODO' src | head",
  "git add -A && git commit -m 'Fix the login form'",
  "for f in *.md; do wc -l \"$f\"; done",
  "rm -rf dist && mkdir dist",
  "python3 -m pytest -x tests/",
];

/** Needs the real HOME's npm settings, so it runs before the workbench starts. */
export function installPeers() {
  if (fs.existsSync(`${PEERS}/node_modules/cc-safety-net`)) return;
  execFileSync("npm", ["install", "--prefix", PEERS, "--ignore-scripts", "cc-safety-net@2.4.5"], { stdio: "ignore" });
}

/** Every hook that a plugin has for one model request with a bash call. @param {any} hooks @param {string} sessionID @param {string[]} commands */
export function rounds(hooks, sessionID, commands = COMMANDS) {
  let calls = 0;
  const run = async () => {
    for (const command of commands) {
      const [call, args, added] = [{ tool: "bash", sessionID, callID: `round_${calls++}` }, { command }, { env: /** @type {any} */ ({}) }];
      await hooks["experimental.chat.system.transform"]?.({ sessionID }, { system: ["You are opencode."] });
      await hooks["tool.execute.before"]?.(call, { args });
      await hooks["shell.env"]?.(call, added);
      // As the launcher does.
      if (added.env.OPENCODE_RELAY_TICKET) fs.unlinkSync(added.env.OPENCODE_RELAY_TICKET);
      await hooks["tool.execute.after"]?.({ ...call, args }, { title: "", output: "ok\n", metadata: { exit: 0 } });
    }
  };
  return { run, batch: commands.length };
}

/** @param {Workbench} bench @param {{id: string, workdir: string}} session */
export async function perRequest(bench, { id, workdir }) {
  const peer = await (await import(`${PEERS}/node_modules/cc-safety-net/dist/index.js`)).default.server({ directory: workdir });
  await peer.config({});
  await bench.say(id);
  const [ours, theirs] = await race(200, [rounds(bench.hooks, id), rounds(peer, id)]);
  ratioRow("All hooks of a model round with a bash call", ours, "cc-safety-net 2.4.5", theirs, 4);
  await bench.idle(id);
}

/** The before hook of an edit of a file that was read, with the check and without. @param {Workbench} bench @param {string} id @param {import("./trees.mjs").Tree} tree */
export async function editCheck(bench, id, tree) {
  const filePath = tree.files[0];
  await bench.call(id, "read", { filePath }, () => "");
  /** @param {string} read_before_edit */
  const mode = (read_before_edit) => ({
    batch: 200,
    async before() {
      bench.home.configure({ worktree: { spare: false }, guard: { read_before_edit } });
      await sleep(20);
      await bench.call(id, "read", { filePath }, () => "");
    },
    async run() {
      for (let n = 0; n < 200; n++) await bench.call(id, "edit", { filePath, oldString: "a", newString: "b" }, () => "");
    },
  });
  const [on, off] = await race(11, [mode("enforce"), mode("off")]);
  row(`Read before edit adds to an edit, ${tree.label}`, duration(on - off), "", "", "", verdict("under 50 µs", on - off < 0.05));
  await bench.idle(id);
}

/** The rules of an encoded plan, as bubblewrap's arguments. @param {Buffer} plan */
function sameMounts(plan) {
  let at = "relay-plan".length + 3;
  const number = () => Number(plan.readBigUInt64LE((at += 8) - 8));
  const text = (length = number()) => plan.toString("utf8", at, (at += length));
  text();
  const rules = Array.from({ length: number() }, () => ({ access: plan[at++], path: text() })).filter(({ path }) => fs.existsSync(path));
  // Like the launcher, leave out a rule that changes nothing.
  const needed = rules.filter(({ path, access }) => access !== (rules.findLast((outer) => path.startsWith(`${outer.path}/`))?.access ?? 1));
  return ["--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", ...needed.flatMap(({ access, path }) => (access ? [access === 2 ? "--bind" : "--ro-bind", path, path] : ["--tmpfs", path]))];
}

/** Started from a shell's loop, whose own cost is small and the same for all. @param {Workbench} bench @param {{id: string, workdir: string}} session */
export async function launcher(bench, { id, workdir }) {
  const [call, added] = [{ tool: "bash", sessionID: id, callID: "launcher" }, { env: /** @type {any} */ ({}) }];
  await bench.hooks["tool.execute.before"](call, { args: { command: "true" } });
  await bench.hooks["shell.env"](call, added);
  const plan = fs.readFileSync(added.env.OPENCODE_RELAY_TICKET);
  await bench.idle(id);
  put(bench.home.root, { "launcher/default.plan": plan });
  fs.symlinkSync(fs.realpathSync(bench.config.shell), `${bench.home.root}/launcher/bash`);
  /** @param {string[]} argv */
  const loop = (...argv) => ({ batch: 50, run: () => execFileSync("bash", ["-ec", 'for _ in {1..50}; do "$@" -c true; done', "loop", ...argv], { cwd: workdir }) });
  if (!find("bwrap")) return row("Time that the launcher adds", "not measured: bubblewrap is not installed", "", "", "", "");
  const [bare, ours, theirs] = await race(15, [loop("/bin/bash"), loop(`${bench.home.root}/launcher/bash`), loop("bwrap", ...sameMounts(plan), "/bin/bash")]);
  ratioRow("Time that the launcher adds", ours - bare, "bubblewrap, same mounts", theirs - bare, 3);
}

/** From `import` to the end of the `config` hook, in opencode's own Bun. @param {Workbench} bench */
export function loading({ home }) {
  const script = `const started = performance.now();
    const hooks = await (await import(process.argv[2])).default.server({ client: {}, directory: process.env.HOME }, {});
    await hooks.config?.({});
    console.log(JSON.stringify([performance.now() - started, process.memoryUsage.rss() / 1e6]));`;
  put(home.root, { "load.mjs": script, "empty.mjs": "export default { id: 'empty', server: async () => ({}) };" });
  /** @param {string} entry @returns {number[]} */
  const load = (entry) => JSON.parse(spawnSync(String(opencode), [`${home.root}/load.mjs`, entry], { env: { ...home.env, BUN_BE_BUN: "1" }, encoding: "utf8" }).stdout);
  const pairs = Array.from({ length: 21 }, () => [load(`${packageRoot}/plugin/server.js`), load(`${home.root}/empty.mjs`)]);
  const [ms, megabytes] = [0, 1].map((index) => median(pairs.map(([ours]) => ours[index])) - median(pairs.map(([, empty]) => empty[index])));
  row("Loading under Bun", `+${duration(ms)}, +${megabytes.toFixed(1)} MB`, "an empty plugin", "", "", verdict("15 ms and 15 MB", ms <= 15 && megabytes <= 15));
}

/** A bound session's next message, as a chat bridge sends it. @param {Workbench} bench @param {string} project_id */
export async function wholeRun({ home }, project_id) {
  const steps = [{ tool: "bash", args: { command: "echo ok" } }];
  const [guarded, plain] = [await runOpencode(home, { steps: [{ tool: "switch_project", args: { project_id } }] }), await runOpencode(home, { steps, config: { plugin: [] } })];
  const [ours, theirs] = await samples(61, [
    { run: () => runOpencode(home, { steps, session: guarded.session }) },
    { run: () => runOpencode(home, { steps, session: plain.session, config: { plugin: [] } }) },
  ]);
  // Runs differ by more than the plugin adds, so each is compared with its neighbour. Of 61, these ranks give 95% confidence.
  const more = ours.map((time, round) => (time / theirs[round] - 1) * 100).toSorted((a, b) => a - b);
  const [low, middle, high] = [22, 30, 38].map((rank) => `${more[rank] < 0 ? "" : "+"}${more[rank].toFixed(1)}%`);
  row("A whole `opencode run` with one tool call", duration(median(ours)), "without the plugin", duration(median(theirs)), `${middle} (${low} to ${high})`, verdict("within 3%", more[30] <= 3));
}
