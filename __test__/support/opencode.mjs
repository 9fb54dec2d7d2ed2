// Runs the real opencode, 1 or 2, in a throwaway HOME, against a scripted model.

import { spawn } from "node:child_process";
import fs from "node:fs";
import { put } from "./home.mjs";
import { startModel, textOf } from "./model.mjs";
import { packageRoot } from "./programs.mjs";

const platform = `${process.platform}-${process.arch}`;

/** From its platform package, which needs no install script. */
const binaryOf = (prefix) =>
  ["", "-baseline", "-musl"].map((variant) => `${packageRoot}/node_modules/${prefix}-${platform}${variant}/bin/opencode`).find((file) => fs.existsSync(file));

/** RELAY_TEST_OPENCODE_1 and RELAY_TEST_OPENCODE_2 name other binaries, to try another version. */
export const opencode = process.env.RELAY_TEST_OPENCODE_1 ?? binaryOf("opencode");
export const opencode2 = process.env.RELAY_TEST_OPENCODE_2 ?? binaryOf("@opencode/cli");

/** Each has `command`, which starts it, and a `runOpencode` of its own. opencode 2 would otherwise leave a service running. */
export const [v1, v2] = [[opencode], [opencode2, "--standalone"]].map((command, index) => ({
  major: index + 1,
  command,
  runOpencode: (home, options) => runOpencode(home, { command, ...options }),
}));

/** Declares a test once for each major: `onBoth(test)("title", async (t, { runOpencode, major }) => …)` */
export const onBoth = (test) => (title, body) => [v1, v2].forEach((host) => test(`${title} (opencode ${host.major})`, (t) => body(t, host)));

/** The environment in which opencode uses that model and this checkout, and downloads nothing. */
export function prepareOpencode(home, url, { config, modelID = "scripted" } = {}) {
  const models = { [modelID]: { tool_call: true, limit: { context: 200_000, output: 8000 } } };
  const settings = {
    model: `scripted/${modelID}`,
    small_model: `scripted/${modelID}`,
    enabled_providers: ["scripted"],
    provider: { scripted: { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${url}/v1`, apiKey: "unused" }, models } },
    share: "disabled",
    plugin: [packageRoot],
    // opencode 2 would look for model servers on local ports. opencode 1 ignores the key.
    plugins: ["ollama", "lmstudio", "vllm"].map((name) => `-opencode.provider.${name}`),
    ...config,
  };
  // opencode installs its SDK into each config folder that does not seem to have it.
  const installed = JSON.stringify({ packages: { "": { dependencies: { "@opencode-ai/plugin": "*" } } } });
  for (const folder of [".config/opencode", ".opencode"]) put(`${home.dir}/${folder}`, { "package-lock.json": installed, "node_modules/.keep": "" });
  // A file for each run, since several may share a HOME.
  const file = `${home.root}/opencode-${new URL(url).port}.json`;
  put("/", { [file]: JSON.stringify(settings), [`${home.root}/models.json`]: "{}" });
  const off = ["MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "FREE_MODELS"].map((name) => [`OPENCODE_DISABLE_${name}`, "1"]);
  return { ...home.env, ...Object.fromEntries(off), OPENCODE_CONFIG: file, OPENCODE_MODELS_PATH: `${home.root}/models.json`, npm_config_registry: `${url}/npm/` };
}

/**
 * One `opencode run`, as a chat bridge starts it for each message. Options: `steps` (see model.mjs), `prompt`,
 * `session` to continue, `config` for opencode.json, `modelID`, `cwd`, `env` and `args`. It is opencode 1, unless called as `v2.runOpencode`.
 */
export async function runOpencode(home, { steps = [], prompt = "Go on.", session, cwd = home.dir, env, args = [], command = v1.command, ...settings } = {}) {
  const model = await startModel(steps);
  try {
    const argv = ["run", ...command.slice(1), "--format", "json", ...(session ? ["--session", session] : []), ...args];
    const options = { cwd, env: { ...prepareOpencode(home, model.url, settings), PWD: cwd, ...env }, timeout: 180_000, killSignal: "SIGKILL" };
    const child = spawn(command[0], argv, options);
    child.stdin.end(prompt);
    const all = async (stream) => Buffer.concat(await stream.toArray()).toString();
    const [stdout, stderr, exitCode] = await Promise.all([all(child.stdout), all(child.stderr), new Promise((resolve) => child.on("exit", resolve))]);
    // Anything else on stdout makes this throw.
    const events = stdout.split("\n").filter(Boolean).map((line) => JSON.parse(line));
    const systems = model.seen.requests.map(({ messages }) => messages.filter(({ role }) => role === "system").map(({ content }) => textOf(content)));
    return { ...model.seen, systems, events, stderr, exitCode, session: events.find((event) => event.sessionID)?.sessionID ?? session };
  } finally {
    model.close();
  }
}
