// A throwaway HOME with the plugin loaded into this very process, so that hooks are timed without a pipe.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Home } from "../__test__/support/home.mjs";
import plugin from "../plugin/server.js";

export const newId = () => `ses_${randomBytes(13).toString("hex")}`;

export class Workbench {
  home = new Home();
  /** @type {any} opencode's configuration, as the plugin leaves it */
  config = {};
  /** @type {any} */
  hooks;
  #calls = 0;

  async start() {
    for (const name of Object.keys(process.env)) if (/^(XDG_|GIT_|OPENCODE_|CC_)/.test(name)) delete process.env[name];
    Object.assign(process.env, this.home.env);
    fs.mkdirSync(this.home.workspace, { recursive: true });
    const client = { session: { get: async () => ({ data: {} }) } };
    this.hooks = await plugin.server(/** @type {any} */ ({ client, directory: this.home.dir }), {});
    await this.hooks.config(this.config);
    return this;
  }

  /** @param {string} folder @param {string[]} args */
  git(folder, ...args) {
    return execFileSync("git", args, { cwd: folder, encoding: "utf8", maxBuffer: 1 << 30, stdio: ["ignore", "pipe", "ignore"] });
  }

  /** One tool call, from its before hook to its after hook. @param {string} sessionID @param {string} tool @param {object} args @param {() => unknown} [effect] */
  async call(sessionID, tool, args, effect) {
    const call = { tool, sessionID, callID: `call_${this.#calls++}` };
    await this.hooks["tool.execute.before"](call, { args });
    const output = (await (effect ? effect() : this.hooks.tool[tool].execute(args, { ...call, metadata() {} }))) ?? "";
    const result = { title: "", output, metadata: { exit: 0 } };
    await this.hooks["tool.execute.after"]({ ...call, args }, result);
    return result.output;
  }

  /** @param {string} sessionID */
  say(sessionID) {
    return this.hooks["chat.message"]({ sessionID }, { message: { id: "msg_1", agent: "build" }, parts: [{ id: "prt_1", type: "text", text: "Go on." }] });
  }

  /** @param {string} sessionID */
  idle(sessionID) {
    return this.hooks.event({ event: { type: "session.idle", properties: { sessionID } } });
  }

  /** A session in a worktree of the project, between turns. @param {string} project_id */
  async bound(project_id) {
    const id = newId();
    const { workdir } = JSON.parse(await this.call(id, "switch_project", { project_id }));
    await this.idle(id);
    await this.spareMade(project_id);
    return { id, workdir };
  }

  /** Waits for a spare checkout that is being made, and says whether there is one. @param {string} project */
  async spareMade(project) {
    const spare = `${this.home.worktrees}/.relay/${project}/spare`;
    await sleep(100);
    while (fs.existsSync(`${spare}.draft`)) await sleep(50);
    return fs.existsSync(spare);
  }

  async stop() {
    await this.hooks.dispose();
    await this.home.remove();
  }
}
