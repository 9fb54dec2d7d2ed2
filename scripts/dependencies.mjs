// Lets `npm start` and `npm test` work in a fresh clone.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

export function installDependencies() {
  const { devDependencies } = JSON.parse(fs.readFileSync(path.join(root, "package.json"), "utf8"));
  if (Object.keys(devDependencies).every((name) => fs.existsSync(path.join(root, "node_modules", name)))) return;
  const options = { cwd: root, shell: process.platform === "win32" };
  execFileSync("npm", ["ci", "--include=dev", "--ignore-scripts"], { ...options, stdio: ["ignore", 2, 2] });
}
