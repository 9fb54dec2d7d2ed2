// A copy of the built package that a test may damage.

import fs from "node:fs";
import { packageRoot } from "./programs.mjs";

/** Returns {root, entry, addon, launcher}. */
export function copyPackage(home) {
  const root = fs.mkdtempSync(`${home.root}/package-`);
  const addon = fs.readdirSync(packageRoot).find((name) => name.endsWith(".node"));
  for (const name of ["package.json", "index.js", "plugin", "bin/opencode-relay-shell", addon]) {
    fs.cpSync(`${packageRoot}/${name}`, `${root}/${name}`, { recursive: true });
  }
  return { root, entry: `${root}/plugin/server.js`, addon: `${root}/${addon}`, launcher: `${root}/bin/opencode-relay-shell` };
}
