// The one way that a prompt, a model request and a tool call take through the addon, on any opencode.
// An adapter maps its host's hooks and shapes onto this.

import { Messages } from "./messages.js";
import { Sessions } from "./sessions.js";

/**
 * @typedef {object} Host
 * @property {1 | 2} major
 * @property {string} directory
 * @property {Record<string, unknown>} [options] The plugin's, from opencode.json.
 * @property {() => string | undefined} shell What it starts for the model's commands.
 * @property {(id: string) => Promise<string | undefined>} parentOf
 * @property {(id: string, agent?: string) => Promise<import("../index.js").RewriteCall["permissions"]>} permissionsOf
 * @property {(line: string) => unknown} toast
 * @property {Pick<import("./messages.js").MessageHost, "wake" | "history">} mail
 */
/**
 * A call of the model's, with the host's names for the tool and its arguments.
 * @typedef {object} Call
 * @property {string} sessionId
 * @property {string} [callId]
 * @property {string} tool
 * @property {string} [agent]
 * @property {string} [command] As the model wrote it, until the call has ended.
 * @property {Record<string, unknown>} [replaced] What the arguments that the guard changed had been.
 * @property {import("../index.js").Rewrite} [rewrite]
 * @property {string[]} tickets
 */
/** @typedef {{title?: string, output?: string, metadata?: Record<string, any>}} Result */

/** A hook can print faster than anyone reads. */
const BETWEEN_TOASTS_MS = 1000;

export class Relay {
  #addon;
  #host;
  /** opencode 2 kills the server of a `run` three seconds after the last answer. */
  #hasLittleTimeAtEnd;
  /** Set between toasts, to the newest line that has not been shown. @type {{line?: string} | undefined} */
  #pause;

  /** @param {import("./addon.js").Addon} addon @param {Host} host */
  constructor(addon, host) {
    const { directory, major, options, mail } = host;
    this.#addon = addon;
    this.#host = host;
    addon.recordHypaOptions({ directory, options });
    this.tools = addon.toolDefinitions({ directory });
    const servesOneRun = addon.adapter.servesOneRun({ argv: process.argv, ppid: process.ppid });
    this.#hasLittleTimeAtEnd = major === 2 && servesOneRun;
    this.messages = new Messages(addon, {
      wake: servesOneRun ? undefined : mail.wake,
      history: mail.history,
      notify: host.toast,
      onLapse: (id) => this.sessions.endTurn(id),
    });
    /** @type {Sessions} */
    this.sessions = new Sessions(addon, {
      parentOf: host.parentOf,
      facts: () => ({ directory, major, shell: host.shell() }),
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
    const session = this.sessions.inTurn(id, prompt.text);
    const { text: mail, mode } = await this.messages.prompted(id, session, prompt);
    const notes = await quietly(async () => this.#addon.takeNotes(await session));
    return { text: [notes, mail].filter(Boolean).join("\n\n"), mode };
  }

  /** A model request is going out. Returns what to add to its system message. @param {string} id */
  async requested(id) {
    if (this.#hasLittleTimeAtEnd) await quietly(() => this.sessions.queue(id, this.#addon.publishCommits));
    await this.messages.requested(id);
    return quietly(async () => this.#addon.inject(await this.sessions.describe(id)).text);
  }

  /** For each tool result of a request, the text to send if that differs. @param {string} id @param {import("../index.js").SentResult[]} results */
  async withoutRepeats(id, results) {
    return this.#addon.withoutRepeats({ ...(await this.sessions.describe(id)), results });
  }

  /**
   * Throws if the call is refused, and otherwise mends `args` in place.
   * @param {Call} call @param {Record<string, any> | undefined} args
   */
  async before(call, args) {
    call.command = textIn(args?.command);
    void this.messages.running(call.sessionId);
    const session = await this.sessions.inTurn(call.sessionId);
    const request = { ...session, tool: call.tool, args, callId: call.callId };
    const verdict = await this.#addon.guardAsync(request);
    if (verdict.decision === "deny") throw new Error(verdict.reason);
    if (!args) return;
    call.replaced = Object.fromEntries(Object.keys(verdict.changes).map((key) => [key, args[key]]));
    Object.assign(args, verdict.changes);

    // Saves a written file's content a second trip into the addon.
    if (call.command === undefined) return;
    const { options } = this.#host;
    const offer = this.#addon.hypaOffer(request, options);
    if (!offer) return;
    const permissions = await this.#host.permissionsOf(call.sessionId, call.agent).catch(() => ({ areUnknown: true }));
    call.rewrite = await this.#addon.rewriteAsync({ ...session, ...offer, options, permissions });
    if (call.rewrite.refusal) throw new Error(call.rewrite.refusal);
    args.command = call.rewrite.command;
  }

  /** The variables for a command that the user typed. @param {string} id */
  async usersEnvironment(id) {
    return this.#addon.shellEnvironment({ ...(await this.sessions.describe(id)), issuer: "user" }).variables;
  }

  /** The variables for a command of the model's. @param {Call} call */
  async environment(call) {
    const { variables, ticket } = this.#addon.shellEnvironment({ ...(await this.sessions.describe(call.sessionId)), issuer: "model", command: call.command });
    if (ticket) call.tickets.push(ticket);
    return { ...variables, ...call.rewrite?.variables };
  }

  /**
   * Changes `result` in place. If this throws, the output must not be shown.
   * @param {Call} call @param {Record<string, any> | undefined} args @param {Result} result
   */
  async after(call, args, result) {
    const { tool, callId, replaced, rewrite } = call;
    const { title, output, metadata } = result;
    // An MCP tool's result has no `output`, and its metadata may have any shape.
    const hasText = typeof output === "string";
    const finished = {
      ...(await this.sessions.describe(call.sessionId)),
      tool,
      callId,
      args,
      replaced,
      rewrite,
      ticket: call.tickets.shift(),
      title: textIn(title),
      output: hasText ? output : "",
      exitCode: Number.isInteger(metadata?.exit) ? metadata?.exit : undefined,
      isCut: metadata?.truncated === true,
      outputPath: textIn(metadata?.outputPath),
    };
    const revised = finished.isCut || finished.outputPath ? await this.#addon.afterToolAsync(finished) : this.#addon.afterTool(finished);
    if (hasText) result.output = revised.output ?? output;
    if (revised.title) result.title = revised.title;
    if (Object.keys(revised.metadata).length > 0) result.metadata = { ...metadata, ...revised.metadata };
    if (args) Object.assign(args, revised.args);
  }

  /**
   * Runs one of the plugin's own tools, between `before` and `after`.
   * @param {string} id @param {string} tool @param {unknown} args @param {(line: string) => unknown} onProgress
   */
  runTool(id, tool, args, onProgress) {
    return this.sessions.runTool(id, { tool, args: /** @type {Record<string, unknown>} */ (args) }, (line) => quietly(() => onProgress(line)));
  }

  /** What becomes of the messages that opencode 2 adds past the tool hooks. @param {string} id @param {string[]} texts */
  async reviseMessages(id, texts) {
    return this.#addon.adapter.v2ReviseMessages({ ...(await this.sessions.describe(id)), texts });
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

/** @param {unknown} value */
export const textIn = (value) => (typeof value === "string" ? value : undefined);

/** What a call was about, under either opencode's names. @param {any} args */
export const subjectOf = (args) => textIn(args?.command ?? args?.pattern ?? args?.filePath ?? args?.path);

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
