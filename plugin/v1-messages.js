// Maps opencode 1's hooks, events and client onto `Messages`.

import { Messages } from "./messages.js";

/** @typedef {import("@opencode-ai/plugin").Hooks} Hooks */
/** @typedef {Parameters<NonNullable<Hooks["chat.message"]>>[1]} Incoming */

/** `opencode run` exits when its turn is over, so a turn begun then would be cut off. */
const exitsAfterTurn = () => process.argv.includes("run") && !process.argv.some((arg) => arg === "-i" || arg === "--interactive");

/**
 * @param {import("./addon.js").Addon} addon
 * @param {import("@opencode-ai/plugin").PluginInput["client"]} client
 * @param {(id: string) => Promise<import("../index.js").Session>} describe
 */
export function startMessages(addon, client, describe) {
  /** What the user last chose, which a prompt without it would reset. @type {Map<string, object>} */
  const models = new Map();

  /** @param {string} id @param {string} text @param {string | undefined} agent */
  async function wake(id, text, agent) {
    const [session, agents] = await Promise.all([client.session.get({ path: { id } }), client.app.agents()]);
    // After an undo, a new prompt would take the redo away.
    if (session.data?.revert) return false;
    // opencode would accept the prompt, and drop it afterwards.
    if (agent && Array.isArray(agents.data) && !agents.data.some(({ name }) => name === agent)) return false;
    const { error } = await client.session.promptAsync({ path: { id }, body: { ...models.get(id), agent, parts: [{ type: "text", text }] } });
    return !error;
  }

  /** @param {string} id */
  async function history(id) {
    const { data } = await client.session.messages({ path: { id } });
    if (!data) throw new Error("the conversation could not be read");
    return data.flatMap(({ parts }) => parts.map(textOf));
  }

  const messages = new Messages(addon, {
    wake: exitsAfterTurn() ? undefined : wake,
    history,
    notify: (message) => client.tui.showToast({ body: { message, variant: "info" } }),
  });

  return {
    /**
     * Returns the mail to add to the prompt.
     * @param {string} id @param {Promise<import("../index.js").Session>} session @param {Incoming} incoming
     */
    async prompted(id, session, { message, parts }) {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic).map(textOf);
      const { variant, ...model } = /** @type {{variant?: string}} */ (message.model ?? {});
      if (message.model) models.set(id, { model, variant });
      const { text, mode } = await messages.prompted(id, session, { text: typed.join("\n"), mode: message.agent });
      if (mode) message.agent = mode;
      return text;
    },

    /** @param {string} id */
    requested: (id) => messages.requested(id),

    /** @param {Parameters<NonNullable<Hooks["event"]>>[0]["event"]} event */
    event({ type, properties }) {
      if (type === "session.created") return messages.opened(properties.info.id, describe(properties.info.id));
      if (type === "session.updated") return messages.titled(properties.info.id, properties.info.title);
      if (type === "session.status" && properties.status.type !== "idle") return messages.running(properties.sessionID);
      if (type === "session.idle") return messages.idle(properties.sessionID);
      if (type === "session.deleted") return messages.forget(properties.info.id);
      if (type !== "message.part.updated") return undefined;
      const { part } = properties;
      if (part.type === "text" && part.time?.end && !part.synthetic) return messages.said(part.sessionID, part.text);
      if (part.type !== "tool") return undefined;
      if (part.state.status === "error") return messages.called(part.sessionID, `${part.tool} failed`);
      const isNew = part.state.status === "completed" && !part.state.time?.compacted;
      return isNew && "title" in part.state ? messages.called(part.sessionID, `${part.tool} ${part.state.title}`) : undefined;
    },

    close: () => messages.close(),
  };
}

/** @param {Incoming["parts"][number]} part */
function textOf(part) {
  if (part.type === "text") return part.text;
  return part.type === "tool" && part.tool === "agent_comm" && part.state.status === "completed" ? part.state.output : "";
}
