// Maps opencode 1's events and client onto `Messages`.

/** @typedef {import("@opencode-ai/plugin").Hooks} Hooks */
/** @typedef {Parameters<NonNullable<Hooks["chat.message"]>>[1]} Incoming */

export class Mail {
  /** What the user last chose, which a prompt without it would reset. @type {Map<string, object>} */
  #models = new Map();
  #client;

  /** @param {import("./v1.js").Client} client */
  constructor(client) {
    this.#client = client;
    /** @type {import("./relay.js").Host["mail"]} */
    this.host = { wake: (...wanted) => this.#wake(...wanted), history: (id) => this.#history(id) };
  }

  /** @param {string} id @param {Incoming["message"]} message */
  sawPrompt(id, message) {
    const { variant, ...model } = /** @type {{variant?: string}} */ (message.model ?? {});
    if (message.model) this.#models.set(id, { model, variant });
  }

  /** @param {string} id @param {string} text @param {string | undefined} agent */
  async #wake(id, text, agent) {
    const client = this.#client;
    const [session, agents] = await Promise.all([client.session.get({ path: { id } }), client.app.agents()]);
    // After an undo, a new prompt would take the redo away.
    if (session.data?.revert) return false;
    // opencode would accept the prompt, and drop it afterwards.
    if (agent && Array.isArray(agents.data) && !agents.data.some(({ name }) => name === agent)) return false;
    const { error } = await client.session.promptAsync({ path: { id }, body: { ...this.#models.get(id), agent, parts: [{ type: "text", text }] } });
    return !error;
  }

  /** @param {string} id */
  async #history(id) {
    const { data } = await this.#client.session.messages({ path: { id } });
    if (!data) throw new Error("the conversation could not be read");
    return data.flatMap(({ parts }) => parts.flatMap(textOf));
  }
}

/**
 * What other agents can see of a session.
 * @param {import("./messages.js").Messages} messages @param {Parameters<NonNullable<Hooks["event"]>>[0]["event"]} event
 */
export function reportConversation(messages, { type, properties }) {
  if (type === "session.updated") return messages.titled(properties.info.id, properties.info.title);
  if (type !== "message.part.updated") return undefined;
  const { part } = properties;
  if (part.type === "text" && part.time?.end && !part.synthetic) return messages.said(part.sessionID, part.text);
  if (part.type !== "tool") return undefined;
  if (part.state.status === "error") return messages.called(part.sessionID, part.tool);
  const isNew = part.state.status === "completed" && !part.state.time?.compacted;
  return isNew ? messages.called(part.sessionID, part.tool, part.state.input ?? {}) : undefined;
}

/** @param {Incoming["parts"][number]} part */
function textOf(part) {
  if (part.type === "text") return [{ text: part.text }];
  return part.type === "tool" && part.state.status === "completed" ? [{ tool: part.tool, text: part.state.output }] : [];
}
