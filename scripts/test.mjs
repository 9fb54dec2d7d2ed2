// Builds, then runs the Rust tests and the ava tests. With arguments, it runs only ava, and passes them on.

import { spawnSync } from "node:child_process";
import path from "node:path";
import { root } from "./dependencies.mjs";

/** Whether it succeeded. @param {string} program @param {string[]} args */
function run(program, args) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: "inherit" });
  if (error) console.error(`${program} could not be started: ${error.message}`);
  return status === 0;
}

const avaArguments = process.argv.slice(2);
if (!run(process.execPath, [path.join(root, "scripts/build.mjs")])) process.exit(1);
// A failure in one half must not hide those of the other.
const rustPassed = avaArguments.length > 0 || run("cargo", ["test", "--locked", "--no-fail-fast"]);
const avaPassed = run("npm", ["exec", "--no", "--", "ava", ...avaArguments]);
process.exit(rustPassed && avaPassed ? 0 : 1);
