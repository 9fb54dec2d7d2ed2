// What references add to a request, through opencode 1's hook. Run alone with `node bench/references.mjs`.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { lines, name } from "../__test__/support/samples.mjs";
import { duration, median, row, table, timed, verdict } from "./measure.mjs";

const self = fileURLToPath(import.meta.url);
/** Of the text below, with o200k_base. */
const BYTES_PER_TOKEN = 3.14;
const TARGET = { tokens: 200_000, ms: 5 };

/** Reads, edits and test runs. Every other read is of a file that was read before, and has changed. @param {number} tokens */
function conversation(tokens) {
  const messages = [];
  for (let [step, bytes] = [0, 0]; bytes < tokens * BYTES_PER_TOKEN; step++) {
    const file = Math.floor(step / 6);
    const source = (/** @type {number} */ n) => `${n + 1}:     const ${name(n)} = await load${file}(options, ${n === step % 150 ? "null" : n});`;
    const [tool, input, output] = [
      ["read", { filePath: `/project/src/${name(file)}.ts` }, `<content>\n${lines(150, source)}</content>`],
      ["edit", { filePath: `/project/src/${name(file)}.ts` }, "Edit applied successfully."],
      ["bash", { command: "cd app && npm test 2>&1 | tail -40" }, `${lines(30, (n) => `    at ${name(n)} (src/${name(n)}.ts:${n}:7)`)}${step} failed ✕\n`],
    ][step % 3];
    bytes += String(output).length;
    messages.push({ info: { sessionID: "ses_bench", role: "assistant" }, parts: [{ type: "tool", tool, state: { status: "completed", input, output, time: {} } }] });
  }
  return JSON.stringify(messages);
}

/** In a process with a HOME of its own. */
async function measure() {
  const { default: entry } = await import("../plugin/server.js");
  const client = { session: { get: async () => ({ data: {} }) } };
  const hooks = await entry.server(/** @type {any} */ ({ client, directory: os.homedir() }));
  table("References", "Tool output in the request", "Added (median of 60)", "Target");
  for (const tokens of [50_000, 100_000, 200_000, 400_000, 800_000]) {
    const [stored, times] = [conversation(tokens), []];
    for (let round = 0; round < 60; round++) {
      // The host loads the messages anew for each request.
      const messages = JSON.parse(stored);
      times.push(await timed(() => hooks["experimental.chat.messages.transform"]?.({}, { messages })));
      if (!JSON.stringify(messages[3]).includes("same as")) throw new Error("the hook replaced nothing");
    }
    row(`${tokens.toLocaleString("en")} tokens`, duration(median(times)), verdict(tokens === TARGET.tokens ? `${TARGET.ms} ms` : 0, median(times) < TARGET.ms));
  }
  await hooks.dispose?.();
}

export default async function bench() {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "relay-bench-"));
  try {
    execFileSync(process.execPath, [self, "measure"], { env: { HOME: home, PATH: process.env.PATH }, stdio: "inherit" });
  } finally {
    fs.rmSync(home, { recursive: true });
  }
}

if (process.argv[1] === self) await (process.argv[2] ? measure() : bench());
