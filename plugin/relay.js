// The one way that a prompt, a model request and a tool call take through the addon, on any opencode.
// An adapter maps its host's hooks and shapes onto this.

import { Messages } from "./messages.js";
import { Output } from "./output.js";
import { Sessions } from "./sessions.js";

/**
 * @typedef {object} Host
 * @property {string} directory
 * @property {Record<string, unknown>} [options] The plugin's, from opencode.json.
 * @property {() => string | undefined} shell What it starts for the model's commands.
 * @property {(id: string) => Promise<string | undefined>} parentOf
 * @property {import("./output.js").PermissionsOf} permissionsOf
 * @property {(line: string) => unknown} toast
 * @property {Omit<import("./messages.js").MessageHost, "notify">} mail
 */
/**
 * A call of the model's, with opencode 1's names for the tool and its arguments.
 * @typedef {object} Call
 * @property {string} sessionId
 * @property {string} [callId]
 * @property {string} tool
 * @property {string} [agent]
 * @property {string} [skill] The name that was asked for, if a stand-in is loaded in its place.
 * @property {import("../index.js").Rewrite} [rewrite]
 * @property {string[]} tickets
 */
/** @typedef {{title?: string, output?: string, metadata?: Record<string, any>}} Result */

/** A hook can print faster than anyone reads. */
const BETWEEN_TOASTS_MS = 1000;

export class Relay {
  #addon;
  #host;
  #output;
  /** Set between toasts, to the newest line that has not been shown. @type {{line?: string} | undefined} */
  #pause;

  /** @param {import("./addon.js").Addon} addon @param {Host} host */
  constructor(addon, host) {
    const { directory } = host;
    this.#addon = addon;
    this.#host = host;
    this.#output = new Output(addon, host);
    this.tools = addon.toolDefinitions({ directory });
    this.messages = new Messages(addon, { ...host.mail, notify: host.toast });
    this.sessions = new Sessions(addon, {
      parentOf: host.parentOf,
      facts: () => ({ directory, shell: host.shell() }),
      onProgress: (line) => this.#showProgress(line),
    });
  }

  /** @param {string} line */
  #showProgress(line) {
    if (this.#pause) {
      this.#pause.line = line;
      return;
    }
    void quietly(() => this.#host.toast(line));
    this.#pause = {};
    setTimeout(() => {
      const newest = this.#pause?.line;
      this.#pause = undefined;
      if (newest) this.#showProgress(newest);
    }, BETWEEN_TOASTS_MS).unref();
  }

  /** @param {string} id @param {string | undefined} parent */
  created(id, parent) {
    this.sessions.created(id, parent);
    return this.messages.opened(id, this.sessions.describe(id));
  }

  /**
   * Returns the notes and the mail to add to a prompt, and the agent that its turn has to run in.
   * @param {string} id @param {import("../index.js").Prompt} prompt
   */
  async prompted(id, prompt) {
    const session = this.sessions.expectTurn(id, prompt.text.slice(0, 1000));
    const { text: mail, mode } = await this.messages.prompted(id, session, prompt);
    const notes = await quietly(async () => this.#addon.takeNotes(await session));
    return { text: [notes, mail].filter(Boolean).join("\n\n"), mode };
  }

  /** A model request is going out. Returns what to add to its system message. @param {string} id */
  async requested(id) {
    this.sessions.confirmTurn(id);
    await this.messages.requested(id);
    return quietly(async () => this.#addon.inject(await this.sessions.describe(id)).text);
  }

  /** The host shows the session as busy. @param {string} id */
  running(id) {
    this.sessions.confirmTurn(id);
    return this.messages.running(id);
  }

  /**
   * Throws if the call is refused, and otherwise mends `args` in place.
   * @param {Call} call @param {Record<string, any> | undefined} args
   */
  async before(call, args) {
    const { tool, callId } = call;
    const session = await this.sessions.inTurn(call.sessionId);
    const verdict = this.#addon.guard({ ...session, tool, args, callId });
    if (verdict.decision === "deny") throw new Error(verdict.reason);
    if (!args) return;
    if (tool === "skill" && verdict.changes.name) call.skill = args.name;
    Object.assign(args, verdict.changes);
    // Hypa prints only when the command has ended, which one in the background may never do.
    if (tool === "bash" && typeof args.command === "string" && !args.background) {
      call.rewrite = await this.#output.rewrite(session, /** @type {{command: string}} */ (args), call.agent);
    }
  }

  /** The variables for a command of the model's. @param {Call} call @param {string | undefined} command */
  async environment(call, command) {
    const { variables, ticket } = this.#addon.shellEnvironment({ ...(await this.sessions.describe(call.sessionId)), issuer: "model", command });
    if (ticket) call.tickets.push(ticket);
    return { ...variables, ...call.rewrite?.variables };
  }

  /**
   * Changes `result` in place. If this throws, the output must not be shown.
   * @param {Call} call @param {Record<string, any> | undefined} args @param {Result} result
   */
  async after(call, args, result) {
    const { tool, callId, skill, rewrite } = call;
    const session = await this.sessions.describe(call.sessionId);
    if (skill && args) {
      args.name = skill;
      Object.assign(result, { title: `Loaded skill: ${skill}`, metadata: { ...result.metadata, name: skill } });
    }
    const exitCode = Number.isInteger(result.metadata?.exit) ? result.metadata?.exit : undefined;
    // An MCP tool's result has no `output`.
    const hasText = typeof result.output === "string";
    if (tool === "bash" && hasText) await this.#output.present(session, { command: args?.command, exitCode, rewrite }, /** @type {{output: string}} */ (result));
    const output = (hasText && result.output) || "";
    const revised = this.#addon.afterTool({ ...session, tool, args, callId, output, exitCode, ticket: call.tickets.shift() });
    if (hasText) result.output = revised ?? output;
  }

  /** @param {string} id @param {string} callId */
  async failed(id, callId) {
    this.#addon.toolFailed({ ...(await this.sessions.describe(id)), callId });
  }

  /** @param {string} id */
  async compacted(id) {
    this.#addon.sessionCompacted(await this.sessions.describe(id));
  }

  /** The turn is over, however it ended. @param {string} id */
  async idle(id) {
    await Promise.all([this.messages.idle(id), this.sessions.endTurn(id)]);
  }

  /** The user has deleted the session. @param {string} id */
  async forget(id) {
    await Promise.all([this.messages.forget(id), this.sessions.forget(id)]);
  }

  async close() {
    await Promise.all([this.messages.close(), this.sessions.close()]);
  }
}

/**
 * For hooks in which a throw would end the turn or reach stderr. The guard meets the same fault at the
 * next tool call, and reports it there.
 * @template T @param {() => T} work @returns {Promise<Awaited<T> | undefined>}
 */
export async function quietly(work) {
  try {
    return await work();
  } catch {
    return undefined;
  }
}
