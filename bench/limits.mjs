// Input far past each stated limit. Each call has a process of its own, whose peak memory is read.

import { execFileSync } from "node:child_process";
import { packageRoot } from "../__test__/support/programs.mjs";
import { duration, peakMemory, row, table } from "./measure.mjs";

const SCRIPT = `
  const peakMemory = ${peakMemory};
  const [entry, name, call, unit, count] = process.argv.slice(1);
  const [api, text] = [require(entry), unit.repeat(count)];
  const request = JSON.parse(call, (_, value) => (value === "TEXT" ? text : value));
  api.guard({ sessionId: "limits", tool: "read", args: { filePath: "x" } });
  const [before, started] = [peakMemory(), performance.now()];
  try { api[name]({ sessionId: "limits", ...request }); } catch {}
  console.log(JSON.stringify([performance.now() - started, peakMemory() - before]));`;

const bash = { tool: "bash", args: { command: "TEXT" } };
/** @type {[string, string, string, object, string, number][]} */
const CASES = [
  ["A command's length", "256 KiB", "guard", bash, "true;", 2e6],
  ["A command's nesting", "100 levels", "guard", bash, "$(", 1e5],
  ["A brace expansion", "256 words", "guard", bash, "{a,b}", 5e4],
  ["A path", "4,096 bytes", "guard", { tool: "read", args: { filePath: "TEXT" } }, "a/", 5e6],
  ["A worktree's name", "200 bytes", "switchProject", { projectId: "small", worktree: "TEXT" }, "a", 1e7],
  ["A message", "100,000 bytes", "agentComm", { action: "send", surface: "agent:other", message: "TEXT" }, "a", 1e7],
];

export default function limits() {
  table("Past the limits", "What", "Limit", "Input", "Time", "More memory");
  for (const [what, limit, name, call, unit, count] of CASES) {
    const argv = ["-e", SCRIPT, `${packageRoot}/index.js`, name, JSON.stringify(call), unit, String(count)];
    const [ms, megabytes] = JSON.parse(execFileSync(process.execPath, argv, { encoding: "utf8" }));
    row(what, limit, `${(unit.length * count) / 1e6} MB`, duration(ms), `${megabytes.toFixed(0)} MB`);
  }
}
