// Runs the `opencode-relay` command as a person would.

import { spawn } from "node:child_process";
import { packageRoot } from "./programs.mjs";

export const command = `${packageRoot}/bin/opencode-relay`;

export async function cli(home, args, { cwd = home.dir, env, input } = {}) {
  const child = spawn(command, args, { cwd, env: { ...home.env, ...env } });
  child.stdin.on("error", () => {}).end(input);
  const all = async (stream) => Buffer.concat(await stream.toArray()).toString();
  const [stdout, stderr, status] = await Promise.all([all(child.stdout), all(child.stderr), new Promise((resolve) => child.on("exit", resolve))]);
  return { stdout, stderr, status };
}
