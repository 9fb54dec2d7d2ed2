// The adapter for opencode 1: it maps hooks and events onto `Relay`, and decides nothing.

import { lookUpFailure, refusal, refusing } from "./refusal.js";
import { quietly, Relay } from "./relay.js";
import { Mail, reportConversation } from "./v1-messages.js";
import { asZodArguments, isOldHost } from "./v1-old.js";
import { replaceRepeats } from "./v1-request.js";

/** @typedef {import("@opencode-ai/plugin").Hooks} Hooks */
/** @typedef {import("@opencode-ai/plugin").PluginInput["client"]} Client */
/**
 * @typedef {Pick<import("../index.js").HostConfig, "shell" | "permission">
 *   & {skills?: {paths?: string[]}, agent?: Record<string, {permission?: unknown} | undefined>}} Config
 */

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
  /** By session. A message may change the agent while an earlier one's calls still run. @type {Map<string, Set<string>>} */
  const agents = new Map();
  const mail = new Mail(client);
  const relay = new Relay(addon, {
    major: 1,
    directory,
    options,
    // Read each time, since a later plugin may replace the shell.
    shell: () => config.shell || undefined,
    parentOf: async (id) => (await sessionInfo(client, id))?.parentID,
    permissionsOf: async (id) => ({
      general: config.permission,
      agents: [...(agents.get(id) ?? ["", ...Object.keys(config.agent ?? {})])].map((name) => config.agent?.[name]?.permission),
      session: (await sessionInfo(client, id))?.permission,
    }),
    toast: (message) => client.tui.showToast({ body: { message, variant: "info" } }),
    mail: mail.host,
  });
  if (isOldHost) process.once("exit", () => relay.sessions.closeAtExit());

  return {
    ...ownTools(relay),
    ...requests(relay),
    ...toolCalls(relay, () => configFailure),

    async config(merged) {
      config = /** @type {Config} */ (merged);
      try {
        const users = { shell: config.shell || undefined, permission: config.permission, skillPaths: config.skills?.paths };
        const { shell, permission, skillPaths } = addon.configureHost({ directory, ...users, needsSkillDescriptions: isOldHost });
        Object.assign(config, shell && { shell }, permission && { permission }, skillPaths && { skills: { ...config.skills, paths: skillPaths } });
      } catch (error) {
        // opencode only logs what this hook throws.
        configFailure = error;
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      agents.set(sessionID, (agents.get(sessionID) ?? new Set()).add(message.agent));
      await quietly(async () => {
        mail.sawPrompt(sessionID, message);
        const typed = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : []));
        const { text, mode } = await relay.prompted(sessionID, { text: typed.join("\n"), mode: message.agent });
        if (mode) agents.get(sessionID)?.add((message.agent = mode));
        // Parts are ordered by their ids.
        const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}r`;
        if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      });
    },

    "experimental.chat.system.transform": async ({ sessionID }, { system }) => addTo(system, sessionID && (await relay.requested(sessionID))),
    event: async ({ event }) => void (await quietly(() => Promise.all([report(relay, event), reportConversation(relay.messages, event)]))),
    dispose: () => relay.close(),
  };
}

/** A second system message is rejected by some model servers. @param {string[]} system @param {string | undefined} text */
function addTo(system, text) {
  if (text) system[0] = system[0] ? `${system[0]}\n\n${text}` : text;
}

/** @param {Relay} relay @returns {Hooks} */
function requests(relay) {
  /** For a summary, the host cuts each result after the transform, so a reference could lose its target. @type {Set<string>} */
  const summarising = new Set();
  return {
    "experimental.session.compacting": async ({ sessionID }) => void summarising.add(sessionID),

    async "experimental.chat.messages.transform"(_, { messages }) {
      const id = messages.at(-1)?.info.sessionID;
      if (id && !summarising.delete(id)) await quietly(() => replaceRepeats(relay, id, messages));
    },
  };
}

/** @param {Relay} relay @returns {Hooks} */
function ownTools(relay) {
  const { tools } = relay;
  /** @param {import("../index.js").ToolDefinition} tool @returns {import("@opencode-ai/plugin").ToolDefinition} */
  const define = ({ name, description, schema }) => ({
    description,
    args: /** @type {never} */ (isOldHost ? asZodArguments(schema) : schema.properties),
    execute: (args, context) => relay.runTool(context.sessionID, name, args, (title) => context.metadata({ title })),
  });
  return {
    tool: Object.fromEntries(tools.map((tool) => [tool.name, define(tool)])),

    // opencode would otherwise mark every argument as required.
    async "tool.definition"({ toolID }, definition) {
      const tool = tools.find(({ name }) => name === toolID);
      if (tool) Object.assign(definition, { jsonSchema: tool.schema });
    },
  };
}

/** @param {Relay} relay @param {() => unknown} configFailure @returns {Hooks} */
function toolCalls(relay, configFailure) {
  /** @type {Map<string, import("./relay.js").Call>} */
  const calls = new Map();
  /** Two sessions' providers may give the same id at once. @param {{sessionID: string, callID: string}} input */
  const keyOf = ({ sessionID, callID }) => `${sessionID} ${callID}`;
  /** @param {{tool: string, sessionID: string, callID: string}} input */
  const callOf = ({ tool, sessionID, callID }) => ({ tickets: [], ...calls.get(keyOf({ sessionID, callID })), sessionId: sessionID, callId: callID, tool });

  return {
    async "tool.execute.before"(input, { args }) {
      const call = { ...callOf(input), replaced: undefined, rewrite: undefined };
      calls.delete(keyOf(input));
      calls.set(keyOf(input), call);
      if (calls.size > REMEMBERED_CALLS) calls.delete(calls.keys().next().value ?? "");
      if (configFailure()) throw refusal(configFailure());
      await relay.before(call, args);
    },

    async "shell.env"({ sessionID, callID }, output) {
      if (!sessionID) return;
      // The user's own `!command` has an id too, but has not passed the hook above.
      const call = callID ? calls.get(keyOf({ sessionID, callID })) : callOf({ tool: "bash", sessionID, callID: "" });
      const variables = await (call ? relay.environment(call) : relay.usersEnvironment(sessionID));
      // A later plugin may assign a whole new object, which must not drop the ticket.
      let env = Object.assign(output.env, variables);
      Object.defineProperty(output, "env", {
        get: () => env,
        set(next) {
          env = { ...variables, ...next };
        },
      });
    },

    async "tool.execute.after"(input, result) {
      const call = calls.get(keyOf(input));
      if (call) call.command = undefined;
      await relay.after(callOf(input), input.args, result ?? {});
    },
  };
}

/** @param {Relay} relay @param {Parameters<NonNullable<Hooks["event"]>>[0]["event"]} event */
function report(relay, { type, properties }) {
  if (type === "session.created") return relay.created(properties.info.id, properties.info.parentID);
  if (type === "session.status" && properties.status.type !== "idle") return relay.messages.running(properties.sessionID);
  if (type === "session.idle") return relay.idle(properties.sessionID);
  if (type === "session.deleted") return relay.forget(properties.info.id);
  if (type === "session.compacted") return relay.compacted(properties.sessionID);
  // The after hook is not called for a tool that failed.
  const part = type === "message.part.updated" ? properties.part : undefined;
  return part?.type === "tool" && part.state.status === "error" ? relay.failed(part.sessionID, part.callID) : undefined;
}

/** @param {Client} client @param {string} id @returns {Promise<{parentID?: string, permission?: unknown} | undefined>} */
async function sessionInfo(client, id) {
  const { data, error } = await client.session.get({ path: { id } });
  if (error && !("name" in error && error.name === "NotFoundError")) throw lookUpFailure();
  return data;
}

/**
 * In place of a plugin that could not start.
 * @param {unknown} cause
 * @returns {Hooks}
 */
export function refuseAll(cause) {
  const { tools, refuse, context } = refusing(cause);
  return {
    tool: Object.fromEntries(tools.map(({ name, ...tool }) => [name, { ...tool, args: {} }])),
    "tool.execute.before": refuse,
    "experimental.chat.system.transform": async (_, { system }) => addTo(system, context),
  };
}
