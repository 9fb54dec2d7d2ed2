// Loads the plugin and calls its hooks in opencode 1's order. It talks to host.mjs over IPC, so
// stdout and stderr carry only what the plugin writes.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

let hooks, directory, config, sessionsFolder;

const client = new Proxy({}, {
  get: (_, group) => new Proxy({}, {
    get: (__, name) => async (request) => {
      const method = `${group}.${name}`;
      process.send({ clientCall: { method, request } });
      if (method === "app.agents") return { data: ["build", "plan", "review"].filter((name) => !config.agent?.[name]?.disable).map((name) => ({ name })) };
      if (method === "session.messages") return { data: storedPrompts(request.path.id) };
      if (method !== "session.get") return { data: true };
      const file = `${sessionsFolder}/${request.path.id}`;
      return fs.existsSync(file) ? { data: JSON.parse(fs.readFileSync(file, "utf8")) } : { error: { name: "NotFoundError" } };
    },
  }),
});

function storedPrompts(sessionID) {
  const file = `${sessionsFolder}/${sessionID}.prompts`;
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim().split("\n").map((line) => JSON.parse(line)) : [];
}

async function shell({ command, workdir = "." }, { sessionID, callID }) {
  const [cwd, added] = [path.resolve(directory, workdir), { env: {} }];
  await hooks["shell.env"]?.({ cwd, sessionID, callID }, added);
  const child = spawn(config.shell ?? "bash", ["-c", command], { cwd, env: { ...process.env, ...added.env }, stdio: ["ignore", "pipe", "pipe"] });
  const chunks = [];
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", (chunk) => chunks.push(chunk));
  const exit = await new Promise((resolve, reject) => child.on("close", resolve).on("error", reject));
  return { output: Buffer.concat(chunks).toString(), metadata: { exit } };
}

const builtIn = {
  bash: shell,
  read({ filePath, offset = 1, limit = 2000 }) {
    const file = path.resolve(directory, filePath);
    if (fs.statSync(file).isDirectory()) return fs.readdirSync(file).join("\n");
    const lines = fs.readFileSync(file, "utf8").replace(/\n$/, "").split("\n");
    const shown = lines.slice(offset - 1, offset - 1 + limit).map((line, index) => `${offset + index}: ${line}`);
    return `<path>${file}</path>\n<type>file</type>\n<content>\n${shown.join("\n")}\n</content>`;
  },
  write({ filePath, content }) {
    const file = path.resolve(directory, filePath);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
    return "Wrote file successfully.";
  },
  edit({ filePath, oldString, newString }) {
    const file = path.resolve(directory, filePath);
    const text = fs.readFileSync(file, "utf8");
    if (!text.includes(oldString)) throw new Error("Could not find oldString in the file.");
    fs.writeFileSync(file, text.replace(oldString, () => newString));
    return "Edit applied successfully.";
  },
};

const operations = {
  async start(input) {
    ({ directory, config, sessionsFolder } = input);
    hooks = await (await import(input.entry)).default.server({ client, directory, worktree: "/" }, input.pluginOptions);
    await hooks.config?.(config);
    return config;
  },

  api: ({ name, argument }) => name.split(".").reduce((found, key) => found[key], createRequire(import.meta.url)("../../index.js"))(argument),

  emit: (event) => hooks.event?.({ event }),

  /** Changes opencode's config, as a plugin that is loaded later can. */
  changeConfig: (changes) => Object.assign(config, changes),

  /** The user's own `!command`, which passes no tool hook. */
  userCommand: ({ sessionID, ...args }) => shell(args, { sessionID, callID: randomUUID() }),

  create(info) {
    fs.mkdirSync(sessionsFolder, { recursive: true });
    fs.writeFileSync(`${sessionsFolder}/${info.id}`, JSON.stringify(info));
    return operations.emit({ type: "session.created", properties: { info } });
  },

  /** With `until` "hooked" or "stored", it stops there, as a kill would. */
  async message({ sessionID, text, agent = "build", until }) {
    const [parts, system] = [[{ id: "prt_1", type: "text", text }], ["You are opencode."]];
    const message = { id: `msg_${randomUUID()}`, agent };
    await hooks["chat.message"]?.({ sessionID }, { message, parts });
    fs.mkdirSync(sessionsFolder, { recursive: true });
    if (until !== "hooked") fs.appendFileSync(`${sessionsFolder}/${sessionID}.prompts`, `${JSON.stringify({ parts })}\n`);
    if (until) return undefined;
    await operations.emit({ type: "session.status", properties: { sessionID, status: { type: "busy" } } });
    await hooks["experimental.chat.system.transform"]?.({ sessionID }, { system });
    return { system, agent: message.agent, notes: parts.slice(1).map((part) => part.text).join("\n") };
  },

  /** A tool that is neither built in here nor the plugin's does nothing, and answers with its `answer` argument. */
  async call({ sessionID, tool, args, callID = randomUUID() }) {
    const call = { tool, sessionID, callID };
    let status = "refused";
    try {
      await hooks["tool.execute.before"]?.(call, { args });
      status = "failed";
      const execute = builtIn[tool] ?? hooks.tool?.[tool]?.execute ?? (() => args.answer ?? "");
      const value = await execute(args, { ...call, agent: "build", abort: new AbortController().signal, metadata() {} });
      const result = { title: "", metadata: {}, ...(typeof value === "string" ? { output: value } : value) };
      await hooks["tool.execute.after"]?.({ ...call, args }, result);
      return { status: "ran", exit: result.metadata.exit, args, ...result };
    } catch (error) {
      const part = { type: "tool", ...call, state: { status: "error", input: args, error: error.message } };
      await operations.emit({ type: "message.part.updated", properties: { part } });
      return { status, output: error.message };
    }
  },

  /** A later model request of a turn. */
  requested: (sessionID) => hooks["experimental.chat.system.transform"]?.({ sessionID }, { system: [""] }),

  /** The messages as they would be sent. */
  async transform({ sessionID, messages, isSummary }) {
    if (isSummary) await hooks["experimental.session.compacting"]?.({ sessionID }, { context: [] });
    await hooks["experimental.chat.messages.transform"]?.({}, { messages });
    return messages;
  },

  /** From in here, since a busy test process would learn of the change too late. */
  dieOnChange: (folder) => void fs.watch(folder, () => process.kill(process.pid, "SIGKILL")),

  dispose: () => hooks.dispose?.(),
};

process.on("disconnect", () => process.exit());
process.on("message", async ({ id, operation, input }) => {
  try {
    process.send({ id, value: await operations[operation](input) });
  } catch ({ message, code }) {
    process.send({ id, error: { message, code } });
  }
});
