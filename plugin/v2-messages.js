// Maps opencode 2's events and sessions onto `Messages`.

import { quietly } from "./relay.js";

/** @typedef {import("./v2.js").Context} Context */

export class Mail {
  /** By session: the agent that a message's turn runs in, and the user's. @type {Map<string, {agent: string, users: string}>} */
  #switched = new Map();
  /** @type {Promise<unknown>} */
  #switchingBack = Promise.resolve();
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    /** @type {import("./relay.js").Host["mail"]} */
    this.host = { wake: (...wanted) => this.#wake(...wanted), history: (id) => this.#history(id) };
  }

  /** Here an agent belongs to the session and not to a prompt, so `turnEnded` gives the user's back. @param {string} sessionID @param {string | undefined} agent */
  async runNextTurnIn(sessionID, agent) {
    await this.#switchingBack;
    if (!agent) return;
    const { session, agent: agents } = this.#context;
    const users = (await session.get({ sessionID })).agent ?? (await agents.list()).data[0].id;
    if (users === agent) return;
    await session.switchAgent({ sessionID, agent });
    this.#switched.set(sessionID, { agent, users });
  }

  /** @param {string} sessionID */
  turnEnded(sessionID) {
    const [switched, { session }] = [this.#switched.get(sessionID), this.#context];
    if (!switched) return undefined;
    this.#switched.delete(sessionID);
    const switchBack = async () => (await session.get({ sessionID })).agent === switched.agent && session.switchAgent({ sessionID, agent: switched.users });
    return (this.#switchingBack = this.#switchingBack.then(() => quietly(switchBack)));
  }

  /** @param {string} sessionID @param {string} text @param {string | undefined} agent */
  async #wake(sessionID, text, agent) {
    const { session, location } = this.#context;
    const info = await session.get({ sessionID });
    // After an undo, a new prompt would take the redo away. After a move, another directory's plugin has the session.
    if (info.revert || info.location.directory !== location.directory) return false;
    await this.runNextTurnIn(sessionID, agent);
    const isTaken = Boolean(await quietly(() => session.prompt({ sessionID, text })));
    if (!isTaken) await this.turnEnded(sessionID);
    return isTaken;
  }

  /** @param {string} sessionID */
  async #history(sessionID) {
    return (await this.#context.session.context({ sessionID })).flatMap((message) => {
      if (message.type === "user") return [{ text: message.text }];
      return (message.type === "assistant" ? message.content : []).flatMap((part) =>
        part.type === "tool" && part.state.status === "completed" ? part.state.content.flatMap((result) => (result.type === "text" ? [{ tool: part.name, text: result.text }] : [])) : [],
      );
    });
  }
}

/** What other agents can see of a session. @param {import("./messages.js").Messages} messages @param {import("./v2.js").Event} event */
export function reportConversation(messages, { type, data }) {
  if (type === "session.renamed") return messages.titled(data.sessionID, data.title);
  return type === "session.text.ended" ? messages.said(data.sessionID, data.text) : undefined;
}
