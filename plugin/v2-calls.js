// Maps opencode 2's tool calls and their results onto `Relay`, and finds out whose command a shell is.

import { messageOf } from "./addon.js";
import { quietly } from "./relay.js";

/** @typedef {import("@opencode/plugin/promise/tool").ToolHooks} ToolHooks */
/** @typedef {import("@opencode/plugin/promise/shell").ShellCreateBefore} ShellStart */
/** @typedef {import("./relay.js").Call & {event: ToolHooks["execute.before"], isWaiting?: boolean, onStart?: () => void, started?: Promise<void>}} Call */

/** The path of a long output's file is given only in its text, where a remark about a timeout may follow it. */
const SAVED = /\n\n\[showing lines \d+-\d+ of \d+; full output saved to ([^\n]+)\]$/;
const TIMED_OUT = /\n\nCommand exceeded timeout of \d+ ms\.[^\n]*$/;
const LATE_OUTPUT = /^(<shell id="\w+" state="completed" command="([^]*?)">\n)([^]*?)(?:\n\nExited with code (\d+))?\n<\/shell>$/;
const REMEMBERED_LATE_OUTPUTS = 200;

export class ToolCalls {
  /** Allowed, and not over yet. @type {Set<Call>} */
  #open = new Set();
  /** @type {Map<string, Promise<string>>} */
  #lateOutputs = new Map();
  #renamed;
  #relay;
  #launcherFor;

  /** @param {import("./addon.js").Addon} addon @param {import("./relay.js").Relay} relay @param {(shell: string) => string} launcherFor */
  constructor(addon, relay, launcherFor) {
    this.#renamed = new Map(addon.v2Names().map((names) => [names.tool, names]));
    this.#relay = relay;
    this.#launcherFor = launcherFor;
  }

  /** @param {{tool: string, input: unknown}} event */
  #coreArgs({ tool, input }) {
    const { argument, coreArgument } = this.#renamed.get(tool) ?? {};
    return typeof input === "object" && input ? rename(input, argument, coreArgument) : undefined;
  }

  /** The calls inside `execute` share its id. @param {Pick<ToolHooks["execute.before"], "tool" | "sessionID" | "id" | "agent">} event */
  #coreCall({ tool, sessionID, id, agent }) {
    return { sessionId: sessionID, callId: `${id} ${tool}`, tool: this.#renamed.get(tool)?.coreTool ?? tool, agent, tickets: [] };
  }

  /** @param {ToolHooks["execute.before"]} event */
  async before(event) {
    /** @type {Call} */
    const call = { ...this.#coreCall(event), event };
    const args = this.#coreArgs(event);
    try {
      await this.#relay.before(call, args);
    } catch (error) {
      await this.#fail(call, event.tool);
      throw error;
    }
    const { argument, coreArgument } = this.#renamed.get(event.tool) ?? {};
    if (args && !Array.isArray(event.input)) event.input = rename(args, coreArgument, argument);
    if (call.tool === "bash") {
      // Two sessions' commands that look the same start one after the other, so that each gets its own session's policy.
      const wanted = { command: args?.command, cwd: args?.workdir };
      const findTwin = () => [...this.#open].find((other) => other.isWaiting && other.sessionId !== call.sessionId && isFor(other, wanted));
      for (let twin; (twin = findTwin()); ) await twin.started;
      call.isWaiting = true;
      call.started = new Promise((resolve) => (call.onStart = resolve));
    }
    this.#open.add(call);
  }

  /**
   * This hook is told of no session, and also runs for the user's own commands, which are left as they are.
   * Whatever may be the model's is confined.
   * @param {ShellStart} start
   */
  async startShell(start) {
    const commands = [...this.#open].filter(({ tool }) => tool === "bash");
    const waiting = commands.filter(({ isWaiting }) => isWaiting);
    // Another plugin may have changed the command on its way here.
    const isOneSession = waiting.every(({ sessionId }) => sessionId === waiting[0].sessionId);
    const call = [...waiting, ...commands].find((found) => isFor(found, start)) ?? (isOneSession ? waiting[0] : undefined);
    if (!call) return whenModels(start, () => (start.shell = this.#launcherFor(start.shell)));
    stopWaiting(call);
    start.shell = this.#launcherFor(start.shell);
    Object.assign(start.env, await this.#relay.environment(call, call.rewrite?.input ?? start.command));
  }

  /** A throw from here would end the turn. @param {ToolHooks["execute.after"]} event */
  async after(event) {
    const fresh = this.#coreCall(event);
    /** @type {Call} */
    const call = [...this.#open].find(({ sessionId, callId }) => sessionId === fresh.sessionId && callId === fresh.callId) ?? { ...fresh, event };
    if (event.status === "error") return this.#fail(call, event.tool);
    this.#close(call);
    const args = this.#coreArgs(event);
    void this.#relay.messages.called(call.sessionId, `${event.tool} ${call.rewrite?.input ?? args?.command ?? args?.filePath ?? args?.pattern ?? ""}`.trim());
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
    const result = await this.#present(call, args, { output, metadata });
    if (result.output === undefined || result.output === output) return original;
    const repeatsStatus = result.output.includes(`[exit status ${metadata?.exit}]`) ? `Exited with code ${metadata?.exit}` : undefined;
    const others = rest.filter((part) => part.type !== "text" || part.text !== repeatsStatus);
    // The structured `output` is left out: it would still hold what was taken from the text.
    return { content: [/** @type {const} */ ({ type: "text", text: result.output }), ...others], metadata: result.metadata };
  }

  /** @param {import("./relay.js").Call} call @param {Record<string, any> | undefined} args @param {import("./relay.js").Result} shown */
  async #present(call, args, { output, metadata }) {
    const isShell = call.tool === "bash";
    const remark = (isShell && metadata?.timeout && output?.match(TIMED_OUT)?.[0]) || "";
    const text = output?.slice(0, output.length - remark.length);
    const outputPath = isShell && metadata?.truncated ? text?.match(SAVED)?.[1] : undefined;
    const result = { output: text, metadata: { ...metadata, ...(outputPath && { outputPath }) } };
    await this.#relay.after(call, args, result);
    return { ...result, output: result.output === undefined ? undefined : result.output + remark };
  }

  /**
   * A background command's output comes as a message, which is stored as it is and revised for each request.
   * Any other text comes back unchanged.
   * @param {string} sessionId @param {string} message
   */
  async lateOutput(sessionId, message) {
    const [, heading, command, output, exit = "0"] = message.match(LATE_OUTPUT) ?? [];
    if (!heading) return message;
    const revise = async () => {
      const isStopped = /\n\n(Timed out before completion|Killed by \w+)$/.test(output);
      if (isStopped) return message;
      const metadata = { exit: Number(exit), truncated: true };
      const { output: text = output } = await this.#present({ sessionId, tool: "bash", tickets: [] }, { command }, { output, metadata });
      const status = exit === "0" || text.includes(`[exit status ${exit}]`) ? "" : `\n\nExited with code ${exit}`;
      return `${heading}${text}${status}\n</shell>`;
    };
    const revised = this.#lateOutputs.get(heading) ?? revise().catch(() => message);
    this.#lateOutputs.set(heading, revised);
    if (this.#lateOutputs.size > REMEMBERED_LATE_OUTPUTS) this.#lateOutputs.delete(this.#lateOutputs.keys().next().value ?? "");
    return revised;
  }

  /** For a session's calls that will never reach `after`. @param {string} sessionId @param {string} [id] only those with this id */
  async abandon(sessionId, id) {
    const lost = [...this.#open].filter((call) => call.sessionId === sessionId && (!id || call.event.id === id));
    await Promise.all(lost.map((call) => this.#fail(call, call.event.tool)));
  }

  /** @param {Call} call @param {string} name */
  async #fail(call, name) {
    this.#close(call);
    void this.#relay.messages.called(call.sessionId, `${name} failed`);
    await quietly(() => this.#relay.failed(call.sessionId, call.callId ?? ""));
  }

  /** @param {Call} call */
  #close(call) {
    this.#open.delete(call);
    stopWaiting(call);
  }
}

/** A value that already has the new name is dropped, so it cannot be judged in place of the real one. @param {Record<string, any>} args @param {string} [from] @param {string} [to] */
function rename(args, from, to) {
  if (!from || !to) return { ...args };
  const { [from]: value, [to]: _, ...others } = args;
  return value === undefined ? others : { ...others, [to]: value };
}

/** The input is read anew, since a later plugin may have changed it. @param {Call} call @param {{command: unknown, cwd: unknown}} start */
function isFor({ event }, { command, cwd }) {
  const input = /** @type {{command?: unknown, workdir?: unknown} | undefined} */ (event.input);
  return input?.command === command && (input?.workdir === cwd || input?.workdir === undefined || cwd === undefined);
}

/** @param {Call} call */
function stopWaiting(call) {
  call.isWaiting = false;
  call.onStart?.();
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
