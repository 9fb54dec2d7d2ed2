// The built-in compressor's speed and memory. Run alone with `node bench/output.mjs`.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { lines, logLine, name } from "../__test__/support/samples.mjs";
import { peakMemory } from "./measure.mjs";

const self = fileURLToPath(import.meta.url);

/** @type {Record<string, (n: number) => string>} */
const KINDS = {
  "service log": logLine,
  "test run": (n) => (n % 5000 === 70 ? `test ${name(n)} ... FAILED` : `test suite::${name(n)}::case_${n} ... ok`),
  "coloured test run": (n) => ` \x1b[32m✓\x1b[39m test/unit.test.js \x1b[2m>\x1b[22m ${name(n, " ")} ${n % 9}ms`,
  "nothing to fold": (n) => `${name(n, " ")} ${name(n >> 5, " ")} ${name(n >> 10, " ")}`,
};

/** @param {() => void} work Milliseconds, on the clock and of this process's CPU. */
function timed(work) {
  const [started, used] = [performance.now(), process.cpuUsage()];
  work();
  const { user, system } = process.cpuUsage(used);
  return { wall: performance.now() - started, cpu: (user + system) / 1000 };
}

/** In a process of its own, so that the first call and the peak of memory are this file's alone. @param {string} file */
function measure(file) {
  const { compress } = createRequire(import.meta.url)("../index.js");
  const { size } = fs.statSync(file);
  if (size > 1e6) {
    const before = peakMemory();
    const { wall, cpu } = timed(() => compress({ command: "make check", exitCode: 1, output: "x".repeat(50_000), outputPath: file }));
    const grown = peakMemory() - before;
    return `${(size / 1000 / wall).toFixed(0)} MB/s (${(size / 1000 / cpu).toFixed(0)} by CPU time), peak memory +${grown.toFixed(0)} MB`;
  }
  const call = { command: "make check", exitCode: 1, output: fs.readFileSync(file, "utf8") };
  const [first, ...later] = Array.from({ length: 201 }, () => timed(() => compress(call)).wall);
  return `${later.sort((a, b) => a - b)[100].toFixed(2)} ms (median of 200), first call ${first.toFixed(2)} ms`;
}

export default async function bench() {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "relay-bench-"));
  const file = path.join(home, "log");
  /** @param {string} kind @param {number} bytes */
  function row(kind, bytes) {
    const block = Buffer.from(lines(Math.min(bytes / 20, 100_000), KINDS[kind]));
    fs.writeFileSync(file, "");
    for (let written = 0; written < bytes; written += block.length) fs.appendFileSync(file, block.subarray(0, bytes - written));
    const result = execFileSync(process.execPath, [self, file], { env: { HOME: home }, encoding: "utf8" });
    console.log(`compress, ${kind}, ${bytes < 1e6 ? `${bytes / 1e3} KB` : `${bytes / 1e6} MB`}: ${result.trim()}`);
  }
  try {
    for (const bytes of [50e3, 100e6]) for (const kind of Object.keys(KINDS)) row(kind, bytes);
    row("service log", 1e9);
  } finally {
    fs.rmSync(home, { recursive: true });
  }
}

if (process.argv[1] === self) await (process.argv[2] ? console.log(measure(process.argv[2])) : bench());
