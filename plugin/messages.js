// Carries messages between the core's courier and any host. An adapter reports what its sessions do,
// and gives the callbacks below. No method throws: after a failure the mail is still in the inbox.

import { UNCONFIRMED_TURN_MS } from "./sessions.js";

/** @typedef {import("../index.js").Session} Session */
/** @typedef {import("../index.js").Delivery} Delivery */
/**
 * @typedef {object} MessageHost
 * @property {(id: string, text: string, mode: string | undefined) => Promise<boolean>} [wake] Starts a turn
 *   with that prompt, and says whether the host agreed. A host that exits after its turn leaves this out.
 * @property {(id: string) => Promise<string[]>} history The prompts and tool results that the host has stored.
 *   Asked only after a kill or a failure.
 * @property {(notice: string) => unknown} [notify] Shows a line to the user.
 */
/** @typedef {{steps: Promise<unknown>, isRunning?: boolean, title?: string, expected?: ReturnType<typeof setTimeout>}} State */

const ignore = () => undefined;

export class Messages {
  /** @type {Map<string, State>} */
  #sessions = new Map();
  #isClosed = false;
  #courier;
  #host;

  /** @param {import("./addon.js").Addon} addon @param {MessageHost} host */
  constructor(addon, host) {
    this.#host = host;
    this.#courier = new addon.Courier(host.wake && (() => void this.#wakeAll().catch(ignore)));
  }

  /**
   * Runs after the session's earlier steps, since hosts do not wait for their event handlers.
   * @template T @param {string} id @param {(state: State) => T | Promise<T>} step @returns {Promise<T | undefined>}
   */
  #inOrder(id, step) {
    const state = this.#sessions.get(id) ?? { steps: Promise.resolve() };
    this.#sessions.set(id, state);
    return (state.steps = state.steps.then(() => (this.#isClosed ? undefined : step(state))).catch(ignore));
  }

  /** The host has made or opened a session, which can be woken from now on. @param {string} id @param {Promise<Session>} session */
  async opened(id, session) {
    session.catch(ignore);
    if (this.#host.wake) await this.#inOrder(id, async () => this.#courier.attend(await session));
  }

  /**
   * A prompt is about to be stored, be it from `wake`. Add the result's `text` to it, and apply its `mode`.
   * @param {string} id
   * @param {Promise<Session>} session No message wakes the session while this is pending.
   * @param {import("../index.js").Prompt} prompt
   * @returns {Promise<Delivery>}
   */
  async prompted(id, session, prompt) {
    session.catch(ignore);
    const delivery = await this.#inOrder(id, async (state) => {
      const caller = await session;
      await this.#settle(id, false).catch(ignore);
      if (!state.isRunning) this.#expectTurn(id, state);
      return this.#courier.prompted(caller, prompt);
    });
    this.#notify(delivery);
    return delivery ?? {};
  }

  /** The host shows the session as busy. @param {string} id */
  running(id) {
    return this.#inOrder(id, (state) => this.#confirmTurn(id, state));
  }

  /** A model request is going out. @param {string} id */
  requested(id) {
    return this.#inOrder(id, (state) => {
      // A request for a title can come after the turn's end, so it starts none.
      if (state.expected) this.#confirmTurn(id, state);
      this.#courier.requested(id);
    });
  }

  /** @param {string} id */
  idle(id) {
    // An interrupted turn reports its end twice, and by the second time the next one may be on its way.
    return this.#inOrder(id, (state) => (state.isRunning ? this.#endTurn(id, state) : undefined));
  }

  /** The model has finished a piece of text. @param {string} id @param {string} text */
  said(id, text) {
    return this.#inOrder(id, () => this.#courier.said(id, text));
  }

  /** A tool call has finished. @param {string} id @param {string} summary */
  called(id, summary) {
    return this.#inOrder(id, () => this.#courier.called(id, summary));
  }

  /** @param {string} id @param {string} title */
  titled(id, title) {
    return this.#inOrder(id, (state) => {
      if (state.title !== title && this.#courier.titled(id, title)) state.title = title;
    });
  }

  /** The user has deleted the session. @param {string} id */
  async forget(id) {
    await this.#inOrder(id, (state) => {
      clearTimeout(state.expected);
      this.#courier.forget(id);
    });
    this.#sessions.delete(id);
  }

  /** Call it first when the host shuts down, so that nothing is woken meanwhile. */
  async close() {
    const pending = [...this.#sessions.values()].map((state) => state.steps);
    this.#host = { ...this.#host, wake: undefined };
    await Promise.all(pending);
    this.#isClosed = true;
    this.#courier.close();
  }

  async #wakeAll() {
    await Promise.all(this.#courier.due().map((id) => this.#wake(id)));
  }

  /** @param {string} id */
  async #wake(id) {
    const delivery = await this.#inOrder(id, async (state) => {
      if (state.isRunning || state.expected || !this.#host.wake) return undefined;
      await this.#settle(id, true);
      const offer = this.#courier.offer(id);
      if (offer.text) this.#expectTurn(id, state);
      return offer;
    });
    if (!delivery?.text) return;
    // Outside the session's steps, since the host may call `prompted` before it answers.
    if (await this.#host.wake?.(id, delivery.text, delivery.mode).catch(ignore)) {
      this.#courier.accepted(id);
      this.#notify(delivery);
    } else await this.#giveUpTurn(id);
  }

  /** @param {string} id @param {State} state */
  #expectTurn(id, state) {
    clearTimeout(state.expected);
    const timer = setTimeout(() => this.#giveUpTurn(id, timer), UNCONFIRMED_TURN_MS).unref();
    state.expected = timer;
  }

  /** @param {string} id @param {State["expected"]} [timer] Only if this one has not been replaced meanwhile. */
  #giveUpTurn(id, timer) {
    return this.#inOrder(id, (state) => (state.expected && state.expected === (timer ?? state.expected) ? this.#endTurn(id, state) : undefined));
  }

  /** @param {string} id @param {State} state */
  #confirmTurn(id, state) {
    const isKnown = state.isRunning || state.expected;
    clearTimeout(state.expected);
    Object.assign(state, { expected: undefined, isRunning: true });
    if (!isKnown) this.#courier.turnBegan(id);
  }

  /** @param {string} id @param {State} state */
  async #endTurn(id, state) {
    clearTimeout(state.expected);
    Object.assign(state, { expected: undefined, isRunning: false });
    await this.#settle(id, true).catch(ignore);
    this.#courier.turnEnded(id);
  }

  /** @param {string} id @param {boolean} isTurnOver */
  async #settle(id, isTurnOver) {
    if (this.#courier.hasDoubts(id, isTurnOver)) this.#courier.settle(id, isTurnOver, await this.#host.history(id));
  }

  /** @param {Delivery | undefined} delivery */
  #notify(delivery) {
    const notice = delivery?.notice;
    if (notice) Promise.resolve().then(() => this.#host.notify?.(notice)).catch(ignore);
  }
}
