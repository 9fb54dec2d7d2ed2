// The adapter for opencode 2: it maps hooks and events onto `Relay`, and decides nothing. A server
// starts one of these for each directory. Hooks come for that directory's sessions; events come for all.

import { lookUpFailure, refusing } from "./refusal.js";
import { quietly, Relay } from "./relay.js";
import { ToolCalls } from "./v2-calls.js";
import { Mail, reportConversation } from "./v2-messages.js";
import { replaceRepeats } from "./v2-request.js";
import { TOASTS } from "./v2-toasts.js";

/** @typedef {import("@opencode/plugin").Plugin.Context} Context */
/** @typedef {import("./addon.js").Addon} Addon */
/** @typedef {ReturnType<Context["event"]["subscribe"]> extends AsyncIterable<infer Item> ? Item : never} Event */
/**
 * `own` holds the sessions that are this directory's.
 * @typedef {{directory: string, relay: Relay, calls: ToolCalls, settings: Settings, mail: Mail, own: Set<string>}} Parts
 */

/** Without this a tool is reachable only from inside `execute`. */
const DIRECT = /** @type {const} */ ({ codemode: false });

/** @param {Addon} addon @param {Context} context @returns {Promise<() => Promise<void>>} what to do at shutdown */
export async function start(addon, context) {
  const { directory } = context.location;
  const settings = new Settings(addon, context);
  const toasts = await quietly(() => context.rpc.register(TOASTS, {}));
  const mail = new Mail(context);
  const relay = new Relay(addon, {
    major: 2,
    directory,
    options: context.options,
    shell: () => settings.current.shell,
    parentOf: async (id) => (await sessionInfo(context, id))?.parentID,
    permissionsOf: (id, agent) => settings.rulesOf(id, agent),
    toast: (message) => toasts?.events.emit("toast", { message }),
    mail: mail.host,
  });
  const calls = new ToolCalls(addon, relay, (shell) => settings.launcherFor(shell));
  /** @type {Parts} */
  const parts = { directory, relay, calls, settings, mail, own: new Set() };

  await context.tool.hook("execute.before", (event) => calls.before(event));
  await context.tool.hook("execute.after", (event) => calls.after(event));
  await context.shell.hook("create.before", (event) => calls.startShell(event));
  await context.permission.hook("evaluate", (event) => {
    event.effect = addon.adapter.v2Permission({ directory, action: event.action, resources: [...event.resources], effect: event.effect });
  });
  await addTools(context, relay);
  await context.skill.transform((skills) => skills.add(settings.standIn()));
  await followTurns(context, parts);

  const stop = new AbortController();
  void quietly(async () => {
    for await (const event of context.event.subscribe({ signal: stop.signal })) void quietly(() => report(event, parts));
  });
  return async () => {
    stop.abort();
    await relay.close();
  };
}

/** What the core makes of the host's shell, skills and rules, any of which can change while the server runs. */
class Settings {
  #addon;
  #context;
  /** @type {import("../index.js").adapter.HostFacts} */
  #facts;

  /** @param {Addon} addon @param {Context} context */
  constructor(addon, context) {
    this.#addon = addon;
    this.#context = context;
    this.#facts = { directory: context.location.directory, skills: [], rules: [] };
    this.current = addon.adapter.v2Configure(this.#facts);
  }

  /** @param {Partial<import("../index.js").adapter.HostFacts>} news */
  #update(news) {
    this.current = this.#addon.adapter.v2Configure({ ...this.#facts, ...news });
    Object.assign(this.#facts, news);
  }

  async refresh() {
    const [skills, agents] = await Promise.all([this.#context.skill.list(), this.#context.agent.list()]);
    const users = skills.data.filter(({ id }) => id !== this.current.standInId);
    this.#update({ skills: users.map(({ path }) => path), rules: [...(agents.data[0]?.permissions ?? [])] });
  }

  /** The host tells which shell it uses only when it starts one. @param {string} shell */
  launcherFor(shell) {
    if (shell !== this.#facts.shell) this.#update({ shell });
    return this.current.shell ?? shell;
  }

  standIn() {
    const { standInId: id, standInFile: path } = this.current;
    return /** @type {import("@opencode/plugin").Skill.Info} */ (/** @type {unknown} */ ({ id, name: id, path, content: "", autoinvoke: false }));
  }

  /** @param {string} id @param {string | undefined} agent */
  async rulesOf(id, agent) {
    const [agents, session] = await Promise.all([this.#context.agent.list(), sessionInfo(this.#context, id)]);
    const callers = agents.data.filter((found) => found.id === agent);
    return { agents: (callers.length > 0 ? callers : agents.data).map(({ permissions }) => permissions), session: session?.permissions };
  }
}

/** @param {Context} context @param {Relay} relay */
function addTools(context, relay) {
  return context.tool.transform((editor) => {
    for (const { name, description, schema } of relay.tools) {
      editor.add({
        name,
        description,
        input: schema,
        options: DIRECT,
        execute: async (input, { sessionID, progress }) => ({ content: await relay.runTool(sessionID, name, input, (title) => progress({ title })) }),
      });
    }
  });
}

/** @param {Context} context @param {Parts} parts */
async function followTurns(context, { relay, settings, mail, own }) {
  await context.session.hook("prompt", async ({ sessionID, prompt }) => {
    own.add(sessionID);
    await quietly(() => settings.refresh());
    await quietly(async () => {
      const { text, mode } = await relay.prompted(sessionID, { text: prompt.text });
      if (text) prompt.text += `\n\n${text}`;
      await mail.runNextTurnIn(sessionID, mode);
    });
  });

  /** The host adds some messages past the tool hooks. @param {import("@opencode/plugin/promise/session").SessionContext} request */
  async function reviseMessages(request) {
    const texts = request.messages.map(({ role, content: [part, ...others] }) => (role === "user" && part?.type === "text" && others.length === 0 ? part.text : ""));
    const revisions = await relay.reviseMessages(request.sessionID, texts);
    request.messages = request.messages.flatMap((message, index) => {
      const revision = revisions[index];
      const [part] = message.content;
      if (revision.action === "drop") return [];
      return revision.action === "replace" && message.role === "user" && part.type === "text" ? [{ ...message, content: [{ ...part, text: revision.text }] }] : [message];
    });
    await replaceRepeats(relay, request);
  }

  await context.session.hook("compaction", async (request) => void (await quietly(() => reviseMessages(request))));
  await context.session.hook("context", async (request) => {
    const id = request.sessionID;
    own.add(id);
    // The end of a background command or of a subagent starts a turn with no prompt.
    await quietly(() => Promise.all([relay.sessions.inTurn(id), relay.messages.running(id)]));
    await quietly(() => reviseMessages(request));
    const text = await relay.requested(id);
    if (text) request.system.push({ type: "text", text });
  });
}

/** @param {Event} event @param {Parts} parts */
async function report(event, { relay, calls, mail, own, directory }) {
  const { type, data } = event;
  if (type === "session.created" && data.location.directory === directory) {
    own.add(data.sessionID);
    return relay.created(data.sessionID, data.parentID);
  }
  // It may have been another process that served the session.
  if (type === "session.deleted") return Promise.all([own.delete(data.sessionID), relay.forget(data.sessionID)]);
  const id = "sessionID" in data ? data.sessionID : undefined;
  if (typeof id !== "string" || !own.has(id)) return undefined;
  if (type === "session.execution.succeeded" || type === "session.execution.failed" || type === "session.execution.interrupted") {
    return Promise.all([calls.abandon(id), mail.turnEnded(id), relay.idle(id)]);
  }
  if (type === "session.compaction.ended") return relay.compacted(id);
  // The after hook is not called for a call that a later plugin refused, or that was interrupted.
  if (type === "session.tool.failed") await calls.abandon(id, data.id);
  return reportConversation(relay.messages, event);
}

/** @param {Context} context @param {string} id */
function sessionInfo(context, id) {
  return context.session.get({ sessionID: id }).catch((error) => {
    if (error?.name === "Session.NotFoundError") return undefined;
    throw lookUpFailure();
  });
}

/** In place of a plugin that could not start. @param {unknown} cause @param {Context} context */
export async function refuseAll(cause, context) {
  const { tools, refuse, context: text } = refusing(cause);
  await context.tool.hook("execute.before", refuse);
  // A throw from here on would make opencode drop the hook above.
  await quietly(async () => {
    await context.tool.transform((editor) => tools.forEach((tool) => editor.add({ ...tool, input: { type: "object", properties: {} }, options: DIRECT })));
    await context.session.hook("context", ({ system }) => void system.push({ type: "text", text }));
  });
}
