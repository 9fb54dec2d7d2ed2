// Maps opencode 2's tool calls, their shells and their results onto `Relay`.

import { messageOf } from "./addon.js";
import { quietly, textIn } from "./relay.js";

/** @typedef {import("@opencode/plugin/promise/tool").ToolHooks} ToolHooks */
/** @typedef {import("@opencode/plugin/promise/shell").ShellCreateBefore} ShellStart */
/**
 * A shell call has `started` from when it is allowed, and `onStart` until its shell is there.
 * @typedef {import("./relay.js").Call & {callId: string, event: ToolHooks["execute.before"], started?: Promise<void>, onStart?: () => void}} Call
 */

export class ToolCalls {
  /** Allowed, and not over yet. @type {Set<Call>} */
  #open = new Set();
  #count = 0;
  #addon;
  #relay;
  #launcherFor;

  /** @param {import("./addon.js").Addon} addon @param {import("./relay.js").Relay} relay @param {(shell: string) => string} launcherFor */
  constructor(addon, relay, launcherFor) {
    this.#addon = addon;
    this.#relay = relay;
    this.#launcherFor = launcherFor;
  }

  /** The calls inside `execute` share its id, so each gets one of its own. @param {ToolHooks["execute.before"]} event @returns {Call} */
  #callOf(event) {
    return { event, sessionId: event.sessionID, callId: `${event.id} ${++this.#count}`, tool: event.tool, agent: event.agent, tickets: [] };
  }

  #commands() {
    return [...this.#open].filter(({ started }) => started);
  }

  /** @param {ToolHooks["execute.before"]} event */
  async before(event) {
    const [call, args] = [this.#callOf(event), argumentsOf(event)];
    try {
      await this.#relay.before(call, args);
    } catch (error) {
      await this.#fail(call);
      throw error;
    }
    if (args) event.input = args;
    if (call.tool === "shell") {
      for (let twin; (twin = this.#twinOf(call)); ) await twin.started;
      call.started = new Promise((resolve) => (call.onStart = resolve));
    }
    this.#open.add(call);
  }

  /** @param {Call} call */
  #twinOf(call) {
    const commands = this.#commands();
    return commands[this.#addon.adapter.v2ShellTwin(commands.map(asCommand), asCommand(call)) ?? -1];
  }

  /** This hook is told of no session, and also runs for the user's own commands. @param {ShellStart} start */
  async startShell(start) {
    const commands = this.#commands();
    const call = commands[this.#addon.adapter.v2ShellOwner(commands.map(asCommand), start.command, start.cwd) ?? -1];
    if (!call) return whenModels(start, () => (start.shell = this.#launcherFor(start.shell)));
    stopWaiting(call);
    start.shell = this.#launcherFor(start.shell);
    Object.assign(start.env, await this.#relay.environment(call));
  }

  /** A throw from here would end the turn. @param {ToolHooks["execute.after"]} event */
  async after(event) {
    const alike = this.#withId(event.sessionID, event.id).filter(({ tool }) => tool === event.tool);
    const call = alike.find((found) => found.event.input === event.input) ?? alike[0] ?? this.#callOf(event);
    if (event.status === "error") return this.#fail(call);
    this.#close(call);
    const args = argumentsOf(event);
    void this.#relay.messages.called(call.sessionId, call.tool, { ...args, command: call.command });
    try {
      event.result = await this.#revise(call, args, event.result);
    } catch (error) {
      event.result = { content: messageOf(error) };
    }
  }

  /** @param {Call} call @param {Record<string, any> | undefined} args @param {import("@opencode/plugin/promise/tool").Result} original */
  async #revise(call, args, original) {
    const { content = [], metadata } = original;
    const [first, ...rest] = typeof content === "string" ? [/** @type {const} */ ({ type: "text", text: content })] : content;
    const output = first?.type === "text" ? first.text : undefined;
    const result = { output, metadata };
    await this.#relay.after(call, args, result);
    if (result.output === undefined || result.output === output) return original;
    // The structured `output` is left out: it would still hold what was taken from the text.
    return { content: [/** @type {const} */ ({ type: "text", text: result.output }), ...rest], metadata: result.metadata };
  }

  /** @param {string} sessionId @param {string} [id] the host's; without it, all of the session's calls */
  #withId(sessionId, id) {
    return [...this.#open].filter((call) => call.sessionId === sessionId && (!id || call.event.id === id));
  }

  /** For calls that will never reach `after`. @param {string} sessionId @param {string} [id] */
  async abandon(sessionId, id) {
    await Promise.all(this.#withId(sessionId, id).map((call) => this.#fail(call)));
  }

  /** @param {Call} call */
  async #fail(call) {
    this.#close(call);
    void this.#relay.messages.called(call.sessionId, call.tool);
    await quietly(() => this.#relay.failed(call.sessionId, call.callId));
  }

  /** @param {Call} call */
  #close(call) {
    this.#open.delete(call);
    stopWaiting(call);
  }
}

/** A copy, to be mended. @param {{input: unknown}} event @returns {Record<string, any> | undefined} */
const argumentsOf = ({ input }) => (typeof input === "object" && input && !Array.isArray(input) ? { ...input } : undefined);

/** The input is read anew, since a later plugin may have changed it. @param {Call} call */
function asCommand({ sessionId, event, onStart }) {
  const args = argumentsOf(event);
  return { sessionId, command: textIn(args?.command), workdir: textIn(args?.workdir), isWaiting: Boolean(onStart) };
}

/** @param {Call} call */
function stopWaiting(call) {
  call.onStart?.();
  call.onStart = undefined;
}

/**
 * After the hook, and only for the model's commands, the host sets this variable. It catches one that no
 * call was found for, which then gets the launcher with no ticket: an unbound session's policy.
 * @param {ShellStart} start @param {() => unknown} confine
 */
function whenModels({ env }, confine) {
  const name = "OPENCODE_SESSION_ID";
  Object.defineProperty(env, name, {
    configurable: true,
    enumerable: false,
    set(value) {
      Object.defineProperty(env, name, { value, enumerable: true, writable: true });
      confine();
    },
  });
}
