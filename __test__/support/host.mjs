// Drives host-process.mjs, a quick stand-in for opencode 1. opencode.mjs runs the real one.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import path from "node:path";
import { packageRoot } from "./programs.mjs";

export class Host {
  #waiting = new Map();
  #requests = 0;
  /** All that the process wrote to stdout and stderr. */
  printed = "";
  /** What the plugin asked of opencode's client, as {method, request}. */
  clientCalls = [];

  constructor(home, options = {}) {
    const { env, directory = home.dir, entry = `${packageRoot}/plugin/server.js`, config = {}, pluginOptions = {}, prefix = [] } = options;
    Object.assign(this, { home, options });
    const [program, ...args] = [...prefix, process.execPath, `${packageRoot}/__test__/support/host-process.mjs`];
    this.child = spawn(program, args, { cwd: directory, env: { ...home.env, ...env }, stdio: ["ignore", "pipe", "pipe", "ipc"] });
    for (const stream of [this.child.stdout, this.child.stderr]) stream.on("data", (text) => (this.printed += text));
    this.child.on("message", ({ id, clientCall, ...answer }) => (clientCall ? this.clientCalls.push(clientCall) : this.#waiting.get(id)(answer)));
    this.exited = new Promise((resolve) => this.child.on("exit", resolve));
    this.ready = this.ask("start", { entry, directory, config, pluginOptions, sessionsFolder: `${home.root}/sessions` });
  }

  async ask(operation, input) {
    const id = ++this.#requests;
    const answered = new Promise((resolve) => this.#waiting.set(id, resolve));
    this.child.send({ id, operation, input }, () => {});
    const { value, error } = await Promise.race([answered, this.exited.then(() => ({ error: { message: `the host ended ${this.printed}` } }))]);
    this.#waiting.delete(id);
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  }

  /** Calls a function of `require("opencode-relay-plugin")` in that process. */
  api(name, argument) {
    return this.ask("api", { name, argument });
  }

  /** With a `parent`, a subagent's. */
  async session(parent) {
    const session = new Session(this, `ses_${randomBytes(13).toString("hex")}`);
    await this.ask("create", { id: session.id, parentID: parent?.id });
    return session;
  }

  /** As `opencode run` ends: `dispose`, then exit. */
  async stop() {
    if (this.child.exitCode === null && !this.child.signalCode) await this.ask("dispose");
    await this.kill();
  }

  async kill() {
    this.child.kill("SIGKILL");
    await this.exited;
  }
}

/** After `switch`, it has `workdir`, `name`, `branch` and `notes`. */
class Session {
  #inTurn = false;

  constructor(host, id) {
    Object.assign(this, { host, id });
  }

  /** Begins a turn. Returns the system messages, and what the plugin added to the user's message. */
  async say(text = "Carry on.", more = {}) {
    await this.idle();
    this.#inTurn = true;
    return this.host.ask("message", { sessionID: this.id, text, ...more });
  }

  async idle() {
    if (this.#inTurn) await this.host.ask("emit", { type: "session.idle", properties: { sessionID: this.id } });
    this.#inTurn = false;
  }

  /** Goes on in another process; by default a new one, after this one has ended in good order. */
  async resume(host) {
    if (!host) await this.host.stop();
    this.host = host ?? (await this.host.home.start(this.host.options));
    this.#inTurn = false;
    return this;
  }

  /** Returns {status: "ran" | "refused" | "failed", output, exit, args, title, metadata}. */
  async call(tool, args = {}) {
    if (!this.#inTurn) await this.say();
    return this.host.ask("call", { sessionID: this.id, tool, args });
  }

  /** A call that has to succeed. Returns its output. */
  async must(tool, args) {
    const { status, exit, output } = await this.call(tool, args);
    if (status !== "ran" || exit) throw new Error(`${tool} ${JSON.stringify(args)} ${exit ? `exited with ${exit}` : status}: ${output}`);
    return output;
  }

  bash(command, more) {
    return this.call("bash", { command, ...more });
  }

  /** A command that has to succeed. Returns its trimmed output. */
  async run(command) {
    return (await this.must("bash", { command })).trim();
  }

  async switch(args) {
    const { workdir, branch, notes = [] } = JSON.parse(await this.must("switch_project", { project_id: "app", ...args }));
    return Object.assign(this, { workdir, name: path.basename(workdir), branch, notes: notes.join("\n") });
  }
}
