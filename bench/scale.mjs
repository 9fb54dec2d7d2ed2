// Every other tool, function and command, at the usual size and at ten times that.

import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { command } from "../__test__/support/cli.mjs";
import { put } from "../__test__/support/home.mjs";
import { rounds } from "./hooks.mjs";
import { duration, race, row, table } from "./measure.mjs";
import { made } from "./trees.mjs";
import { newId } from "./workbench.mjs";

/** @typedef {import("./workbench.mjs").Workbench} Workbench */

const api = createRequire(import.meta.url)("../index.js");

/** @param {Workbench} bench @param {string} template @param {number} from @param {number} to in tenths of the full size */
async function grow({ home }, template, from, to) {
  for (let n = from * 20; n < to * 20; n++) fs.cpSync(template, `${home.workspace}/p${n}`, { recursive: true });
  for (let n = from * 50; n < to * 50; n++) put(api.switchProject({ sessionId: newId(), projectId: `p${n % 20}` }).workdir, { "src/0.txt": `${n}\n` });
  for (let n = from * 1000; n < to * 1000; n++) {
    const workdir = `${home.worktrees}/p0/gone${n}`;
    put(home.state, { [`sesold${n}.json`]: JSON.stringify({ project_id: "p0", project_name: "p0", workdir, worktree_branch: "x" }) });
  }
  const deny_paths = Array.from({ length: to * 100 }, (_, n) => (n % 2 ? `~/private/${n}` : `**/secret-${n}.*`));
  home.configure({ guard: { deny_paths }, worktree: { stale_days: 0, allow_merge: true } });
  await sleep(50);
}

/** @param {Workbench} bench @param {number} size */
async function measureAll(bench, size) {
  const { id: sessionId, workdir } = await bench.bound("p0");
  /** @param {string} tool @param {object} args */
  const tool = (tool, args = {}) => () => bench.call(sessionId, tool, args);
  /** @param {string[]} args */
  const cli = (...args) => () => execFileSync(command, args, { cwd: workdir, stdio: "ignore" });
  const change = () => bench.call(sessionId, "bash", { command: "make" }, () => put(workdir, { "src/0.txt": `${newId()}\n` }));
  const commit = () => change().then(() => bench.git(workdir, "commit", "-qam", "work"));
  const long = `echo start\n${"cp src/0.txt src/1.txt && grep -n x src/1.txt\n".repeat(size * 560)}`;
  const unbound = newId();
  let fresh = "";
  /** @type {Record<string, import("./measure.mjs").Contender>} */
  const cases = {
    "A turn's start and end": { run: () => bench.say(sessionId).then(() => bench.idle(sessionId)) },
    "Hooks of a round": { ...rounds(bench.hooks, sessionId), before: () => bench.say(sessionId) },
    "Hooks of a round with a long command": rounds(bench.hooks, sessionId, [long]),
    "`guard`, a read": { run: () => api.guard({ sessionId, tool: "read", args: { filePath: "src/0.txt" } }) },
    "`inject`, unbound": { run: () => api.inject({ sessionId: unbound }) },
    "`rewrite`": { run: () => api.rewrite({ sessionId, command: "git status" }) },
    "`compress`, 1,000 lines": { run: () => api.compress({ sessionId, command: "npm test", output: `${"ok 1 - a case\n".repeat(1000)}${newId()}` }) },
    "`agent_comm` list": { run: tool("agent_comm", { action: "list" }) },
    "`/relay`": { run: () => api.dialog({ sessionId, name: "relay" }) },
    "`list_project`": { run: tool("list_project") },
    "`switchProject`, new worktree": { run: () => api.switchProject({ sessionId: newId(), projectId: "p1" }) },
    "`registerProject`": {
      before: () => fs.cpSync(`${bench.home.root}/template`, (fresh = `${bench.home.dir}/${newId()}`), { recursive: true }),
      run: () => api.registerProject({ sessionId: newId(), dir: fresh }),
    },
    "`leave_project`": { run: tool("leave_project"), after: tool("switch_project", { project_id: "p0" }) },
    "`worktree` status": { before: change, run: tool("worktree", { action: "status" }) },
    "`worktree` diff": { run: tool("worktree", { action: "diff", paths: ["."] }) },
    "`worktree` checkpoints": { run: tool("worktree", { action: "checkpoints" }) },
    "`worktree` undo": { run: tool("worktree", { action: "undo" }), after: tool("worktree", { action: "redo" }) },
    "`worktree` merge": { before: commit, run: tool("worktree", { action: "merge" }) },
    "`worktree` update": { before: () => bench.git(`${bench.home.workspace}/p0`, "commit", "-qm", "on", "--allow-empty"), run: tool("worktree", { action: "update" }) },
    "`worktree` discard": { before: () => api.switchProject({ sessionId: (fresh = newId()), projectId: "p2" }), run: () => api.worktree({ sessionId: fresh, action: "discard" }) },
    "`cleanup_worktrees`, dry run": { run: tool("cleanup_worktrees", { dry_run: true }) },
    "`opencode-relay list`": { run: cli("list") },
    "`opencode-relay status`": { run: cli("status") },
    "`opencode-relay explain`": { run: cli("explain", "src/0.txt") },
    "`opencode-relay agents`": { run: cli("agents") },
    "`opencode-relay init --dry-run`": { run: cli("init", "--dry-run") },
    "`opencode-relay doctor`, without opencode": { run: () => spawnSync(command, ["doctor"], { env: { ...process.env, PATH: "/usr/bin:/bin" } }) },
    "`opencode-relay diff`": { run: cli("diff") },
    "`opencode-relay path`": { run: cli("path", `p0/${sessionId.replace("_", "")}`) },
  };
  const times = new Map();
  for (const [name, contender] of Object.entries(cases)) times.set(name, (await race(/cleanup|list|doctor/.test(name) ? 1 : 5, [contender]))[0]);
  await bench.idle(sessionId);
  return times;
}

/** @param {Workbench} bench */
export default async function scale(bench) {
  // What the other parts have left would be listed and cleaned up too.
  for (const folder of [bench.home.workspace, bench.home.worktrees].filter(fs.existsSync)) fs.renameSync(folder, `${bench.home.root}/${newId()}`);
  fs.mkdirSync(bench.home.workspace);
  const { main } = made(bench, "template", (folder) => [0, 1, 2, 3, 4].forEach((n) => put(folder, { [`src/${n}.txt`]: `${n}\n` })));
  const template = `${bench.home.root}/template`;
  fs.renameSync(main, template);
  await grow(bench, template, 0, 1);
  const usual = await measureAll(bench, 1);
  await grow(bench, template, 1, 10);
  const large = await measureAll(bench, 10);
  table("Growth", "What", "20 projects, 50 worktrees, 1,000 past sessions, 100 `deny_paths`, 25 KB command", "Ten times that");
  for (const [name, time] of usual) row(name, duration(time), duration(large.get(name)));
}
