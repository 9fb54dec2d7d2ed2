// The adapter for opencode 1: it maps hooks to the addon's functions, and decides nothing.

import { messageOf } from "./addon.js";
import { Output } from "./output.js";
import { Sessions } from "./sessions.js";
import { startMessages } from "./v1-messages.js";

/** @typedef {import("@opencode-ai/plugin").Hooks} Hooks */
/** @typedef {Pick<import("../index.js").HostConfig, "shell" | "permission"> & {skills?: {paths?: string[]}, agent?: import("./output.js").Agents}} Config */
/** @typedef {{command?: string, skill?: unknown, tickets: string[], rewrite?: import("../index.js").Rewrite}} Call */

/** A call is remembered long after its end: some providers reuse ids, and an unknown one passes for the user's. */
const REMEMBERED_CALLS = 10_000;

/**
 * @param {import("./addon.js").Addon} addon
 * @param {import("@opencode-ai/plugin").PluginInput} input
 * @param {Record<string, unknown>} [options] from the plugin's tuple in opencode.json
 * @returns {Hooks}
 */
export function start(addon, { client, directory }, options) {
  /** @type {Config} */
  let config = {};
  /** @type {unknown} */
  let configFailure;
  /** @type {Map<string, Call>} */
  const calls = new Map();
  const tools = new Map(addon.toolDefinitions({ directory }).map((tool) => [tool.name, tool]));
  const sessions = new Sessions(addon, {
    parentOf: async (id) => (await sessionInfo(client, id))?.parentID,
    // Read each time, since a later plugin may replace the shell.
    facts: () => ({ directory, shell: config.shell || undefined }),
  });
  const messages = startMessages(addon, client, (id) => sessions.describe(id));
  const shellOutput = new Output(addon, {
    directory,
    options,
    config: () => config,
    rulesOf: async (id) => (await sessionInfo(client, id))?.permission,
  });

  /** @param {import("../index.js").ToolDefinition} tool @returns {import("@opencode-ai/plugin").ToolDefinition} */
  const define = ({ name, description, schema }) => ({
    description,
    args: /** @type {never} */ (schema.properties),
    execute: (args, context) => sessions.runTool(context.sessionID, { tool: name, args }, (title) => quietly(() => context.metadata({ title }))),
  });

  return {
    tool: Object.fromEntries([...tools.values()].map((tool) => [tool.name, define(tool)])),

    // opencode would otherwise mark every argument as required.
    async "tool.definition"({ toolID }, definition) {
      const tool = tools.get(toolID);
      if (tool) Object.assign(definition, { jsonSchema: tool.schema });
    },

    async config(merged) {
      config = /** @type {Config} */ (merged);
      try {
        const users = { shell: config.shell || undefined, permission: config.permission, skillPaths: config.skills?.paths };
        const { shell, permission, skillPaths } = addon.configureHost({ directory, ...users });
        Object.assign(config, shell && { shell }, permission && { permission }, skillPaths && { skills: { ...config.skills, paths: skillPaths } });
      } catch (error) {
        // opencode only logs what this hook throws.
        configFailure = error;
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      shellOutput.sawAgent(sessionID, message.agent);
      await quietly(async () => {
        const request = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text.slice(0, 1000)] : [])).join(" ");
        const session = sessions.expectTurn(sessionID, request);
        const mail = await messages.prompted(sessionID, session, { message, parts });
        const text = [addon.takeNotes(await session), mail].filter(Boolean).join("\n\n");
        // Parts are ordered by their ids.
        const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}r`;
        if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      });
    },

    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (!sessionID) return;
      sessions.confirmTurn(sessionID);
      await messages.requested(sessionID);
      await quietly(async () => {
        const { text } = addon.inject(await sessions.describe(sessionID));
        // A second system message is rejected by some model servers.
        if (text) system[0] = system[0] ? `${system[0]}\n\n${text}` : text;
      });
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const tickets = calls.get(callID)?.tickets ?? [];
      calls.delete(callID);
      calls.set(callID, { command: typeof args?.command === "string" ? args.command : undefined, skill: args?.name, tickets });
      if (calls.size > REMEMBERED_CALLS) calls.delete(calls.keys().next().value ?? "");
      if (configFailure) throw refusal(configFailure);
      const verdict = addon.guard({ ...(await sessions.inTurn(sessionID)), tool, args, callId: callID });
      if (verdict.decision === "deny") throw new Error(verdict.reason);
      if (args) Object.assign(args, verdict.changes);
      const call = calls.get(callID);
      if (tool === "bash" && call?.command) call.rewrite = await shellOutput.rewrite(await sessions.describe(sessionID), args);
    },

    async "shell.env"({ sessionID, callID }, output) {
      if (!sessionID) return;
      // The user's own `!command` has an id too, but has not passed the hook above.
      const call = callID ? calls.get(callID) : { tickets: [] };
      const start = { ...(await sessions.describe(sessionID)), command: call?.command };
      const { variables, ticket } = addon.shellEnvironment({ ...start, issuer: call ? "model" : "user" });
      Object.assign(variables, callID && calls.get(callID)?.rewrite?.variables);
      if (ticket) call?.tickets.push(ticket);
      // A later plugin may assign a whole new object, which must not drop the ticket.
      let env = Object.assign(output.env, variables);
      Object.defineProperty(output, "env", {
        get: () => env,
        set(next) {
          env = { ...variables, ...next };
        },
      });
    },

    async "tool.execute.after"({ tool, sessionID, callID, args }, result) {
      const call = calls.get(callID);
      if (call) call.command = undefined;
      if (tool === "skill" && call && args.name !== call.skill) {
        args.name = call.skill;
        Object.assign(result, { title: `Loaded skill: ${call.skill}`, metadata: { ...result.metadata, name: call.skill } });
      }
      const exitCode = Number.isInteger(result?.metadata?.exit) ? result.metadata.exit : undefined;
      if (tool === "bash") await shellOutput.present(await sessions.describe(sessionID), { command: args?.command, exitCode, rewrite: call?.rewrite }, result);
      // An MCP tool's result has no `output`.
      const output = typeof result?.output === "string" ? result.output : undefined;
      const finished = { tool, args, callId: callID, output: output ?? "", exitCode, ticket: call?.tickets.shift() };
      const revised = addon.afterTool({ ...(await sessions.describe(sessionID)), ...finished });
      if (output !== undefined) result.output = revised ?? output;
    },

    async event({ event }) {
      await quietly(async () => {
        if (event.type === "session.created") sessions.created(event.properties.info.id, event.properties.info.parentID);
        const mail = messages.event(event);
        if (event.type === "session.status" && event.properties.status.type !== "idle") sessions.confirmTurn(event.properties.sessionID);
        // The after hook is not called for a tool that failed.
        const part = event.type === "message.part.updated" ? event.properties.part : undefined;
        if (part?.type === "tool" && part.state.status === "error") addon.toolFailed({ ...(await sessions.describe(part.sessionID)), callId: part.callID });
        if (event.type === "session.idle") await sessions.endTurn(event.properties.sessionID);
        if (event.type === "session.deleted") await sessions.forget(event.properties.info.id);
        if (event.type === "session.compacted") addon.sessionCompacted(await sessions.describe(event.properties.sessionID));
        await mail;
      });
    },

    dispose: async () => void (await Promise.all([messages.close(), sessions.close()])),
  };
}

/** @param {import("@opencode-ai/plugin").PluginInput["client"]} client @param {string} id @returns {Promise<{parentID?: string, permission?: unknown} | undefined>} */
async function sessionInfo(client, id) {
  const { data, error } = await client.session.get({ path: { id } });
  // Taking a subagent for a root session would leave it unbound.
  if (error && !("name" in error && error.name === "NotFoundError")) throw new Error("opencode-relay could not look this session up. Try again.");
  return data;
}

/** For hooks in which a throw would end the turn or reach stderr. @param {() => unknown} work */
async function quietly(work) {
  try {
    await work();
  } catch {
    // The guard meets the same fault at the next tool call, and reports it there.
  }
}

/** @param {unknown} cause */
const refusal = (cause) => new Error(`opencode-relay could not start, so tools are refused: ${messageOf(cause)}.`);

/**
 * In place of a plugin that could not start.
 * @param {unknown} cause
 * @returns {Hooks}
 */
export function refusingHooks(cause) {
  const refuse = async () => {
    throw refusal(cause);
  };
  const names = ["list_project", "switch_project", "register_project", "leave_project", "cleanup_worktrees", "worktree", "agent_comm"];
  return {
    tool: Object.fromEntries(names.map((name) => [name, { description: "Unavailable; says why.", args: {}, execute: refuse }])),
    "tool.execute.before": refuse,
    async "experimental.chat.system.transform"(_, { system }) {
      system[0] = `${system[0] ?? ""}\n\n${refusal(cause).message} Tell the user.`;
    },
  };
}
