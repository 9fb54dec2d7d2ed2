// Tries a build on any system: `node scripts/smoke.mjs FOLDER`, where FOLDER has the addon and bin/.
// The addon makes a worktree and guards the main copy, and the command sees that worktree and tries the sandbox.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";

const folder = path.resolve(process.argv[2] ?? ".");
const home = fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), "relay-smoke-")));
Object.assign(process.env, { HOME: home, USERPROFILE: home, OPENCODE_RELAY_CONFIG: "" });
const main = path.join(home, "workspace", "app");

/** @param {string[]} args */
const git = (...args) => execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", ...args], { cwd: main });
/** @param {string[]} args */
const command = (...args) => JSON.parse(spawnSync(path.join(folder, "bin/opencode-relay"), [...args, "--json"], { cwd: home, encoding: "utf8" }).stdout);

try {
  fs.mkdirSync(main, { recursive: true });
  fs.writeFileSync(path.join(main, "a.txt"), "alpha");
  for (const args of [["init", "-q"], ["add", "-A"], ["commit", "-qm", "initial"]]) git(...args);

  /** @type {typeof import("../index.js")} */
  const addon = createRequire(import.meta.url)(path.join(folder, fs.readdirSync(folder).find((name) => name.endsWith(".node")) ?? "no addon"));
  const { workdir } = addon.switchProject({ sessionId: "smoke", projectId: "app" });
  assert.equal(fs.readFileSync(path.join(workdir, "a.txt"), "utf8"), "alpha");
  const decisionOn = (/** @type {string} */ filePath) => addon.guard({ sessionId: "smoke", tool: "write", args: { filePath, content: "" } }).decision;
  assert.deepEqual(["b.txt", path.join(main, "b.txt")].map(decisionOn), ["allow", "deny"]);

  assert.equal(command("list")[0].path, workdir);
  const { findings } = command("doctor", "--opencode", path.join(home, "none"));
  const sandbox = findings.find((/** @type {{check: string}} */ finding) => finding.check === "sandbox");
  assert.notEqual(sandbox.level, "problem", sandbox.summary);
  console.log(`${folder} works. Sandbox: ${sandbox.summary}`);
} finally {
  fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
}
