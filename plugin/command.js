#!/usr/bin/env node
// The package's `bin`: it starts the `opencode-relay` executable for this system.

import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { NO_BINARIES, addonFiles, messageOf } from "./addon.js";

const env = { ...process.env, OPENCODE_RELAY_PACKAGE: path.resolve(fileURLToPath(import.meta.url), "../..") };
/** @type {NodeJS.Signals[]} */
const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP"];

let cause;
for (const addon of addonFiles()) {
  const child = spawn(path.join(addon, "../bin/opencode-relay"), process.argv.slice(2), { env, stdio: "inherit" });
  for (const signal of FORWARDED) process.on(signal, () => child.kill(signal));
  try {
    const [status, signal] = await once(child, "exit");
    if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
    process.exit(status ?? 2);
  } catch (error) {
    cause ??= messageOf(error);
  }
}
console.error(`error: the opencode-relay executable did not start (${cause ?? NO_BINARIES}). Reinstall opencode-relay-plugin, or run \`npm run build\` in a checkout of it.`);
process.exit(2);
