// Finds the programs that tests use. A test whose program is absent is skipped visibly, and fails in CI.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const packageRoot = path.resolve(fileURLToPath(new URL("../..", import.meta.url)));

const ask = (program, ...args) => spawnSync(program, args, { encoding: "utf8" }).stdout?.trim();

/** Version managers' shims need the real HOME, so the real Python and Rust go first. */
export const PATH = (() => {
  const [python, rust] = [ask("python3", "-c", "import sys; print(sys.executable)"), ask("rustc", "--print", "sysroot")];
  return [python && path.dirname(python), rust && `${rust}/bin`, process.env.PATH].filter(Boolean).join(":");
})();

export const find = (program) =>
  PATH.split(":")
    .map((folder) => path.resolve(folder, program))
    .find((file) => fs.existsSync(file));

/** `needs(test, "direnv")("title", async (t) => …)` */
export function needs(test, ...programs) {
  const missing = programs.filter((program) => !find(program)).join(", ");
  if (!missing) return test;
  if (process.env.CI) return (title) => test(title, (t) => t.fail(`not installed: ${missing}`));
  return (title, body) => test.skip(`${title} (not installed: ${missing})`, body);
}

/** The same for a program that CI does not install: it is skipped there too. */
needs.optional = (test, program) => (find(program) ? test : (title, body) => test.skip(`${title} (not installed: ${program})`, body));
