// Carries messages between the core's courier and any host. An adapter reports what its sessions do,
// and gives the callbacks below. No method throws: after a failure the mail is still in the inbox.

/** @typedef {import("../index.js").Session} Session */
/** @typedef {import("../index.js").Delivery} Delivery */
/**
 * @typedef {object} MessageHost
 * @property {(id: string, text: string, mode: string | undefined) => Promise<boolean>} [wake] Starts a turn
 *   with that prompt, and says whether the host agreed. A host that exits after its turn leaves this out.
 * @property {(id: string) => Promise<import("../index.js").StoredText[]>} history The prompts and tool results that the host has stored.
 *   Asked only after a kill or a failure.
 * @property {(notice: string) => unknown} [notify] Shows a line to the user.
 * @property {(id: string) => unknown} [onLapse] A prompt has led to no turn.
 */

const ignore = () => undefined;

export class Messages {
  /** By session. @type {Map<string, Promise<unknown>>} */
  #steps = new Map();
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
   * @template T @param {string} id @param {() => T | Promise<T>} step @returns {Promise<T | undefined>}
   */
  #inOrder(id, step) {
    const done = (this.#steps.get(id) ?? Promise.resolve()).then(() => (this.#isClosed ? undefined : step())).catch(ignore);
    this.#steps.set(id, done);
    return done;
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
    const delivery = await this.#inOrder(id, async () => {
      const caller = await session.finally(() => this.#courier.expectTurn(id));
      await this.#settle(id).catch(ignore);
      return this.#courier.prompted(caller, prompt);
    });
    void this.#awaitTurn(id);
    this.#notify(delivery);
    return delivery ?? {};
  }

  /** The host shows the session as busy. @param {string} id */
  running(id) {
    return this.#inOrder(id, () => this.#courier.running(id));
  }

  /** A model request is going out. @param {string} id */
  requested(id) {
    return this.#inOrder(id, () => this.#courier.requested(id));
  }

  /** @param {string} id */
  idle(id) {
    return this.#inOrder(id, async () => this.#courier.idle(id) && this.#endTurn(id));
  }

  /** The model has finished a piece of text. @param {string} id @param {string} text */
  said(id, text) {
    return this.#inOrder(id, () => this.#courier.said(id, text));
  }

  /** A tool call has finished. @param {string} id @param {string} tool @param {Record<string, unknown>} [args] absent if it failed */
  called(id, tool, args) {
    return this.#inOrder(id, () => this.#courier.called(id, tool, args));
  }

  /** @param {string} id @param {string} title */
  titled(id, title) {
    return this.#inOrder(id, () => this.#courier.titled(id, title));
  }

  /** The user has deleted the session. @param {string} id */
  async forget(id) {
    await this.#inOrder(id, () => this.#courier.forget(id));
    this.#steps.delete(id);
  }

  /** Call it first when the host shuts down, so that nothing is woken meanwhile. */
  async close() {
    this.#host = { ...this.#host, wake: undefined };
    await Promise.all(this.#steps.values());
    this.#isClosed = true;
    this.#courier.close();
  }

  async #wakeAll() {
    await Promise.all(this.#courier.due().map((id) => this.#wake(id)));
  }

  /** @param {string} id */
  async #wake(id) {
    const delivery = await this.#inOrder(id, async () => {
      if (!this.#host.wake) return undefined;
      await this.#settle(id);
      return this.#courier.offer(id);
    });
    if (!delivery?.text) return;
    void this.#awaitTurn(id);
    // Outside the session's steps, since the host may call `prompted` before it answers.
    if (await this.#host.wake?.(id, delivery.text, delivery.mode).catch(ignore)) {
      this.#courier.accepted(id);
      this.#notify(delivery);
    } else {
      void this.#inOrder(id, () => this.#courier.declined(id));
      await this.#awaitTurn(id);
    }
  }

  /** The courier has no clock of its own. @param {string} id @returns {Promise<void>} */
  #awaitTurn(id) {
    return this.#inOrder(id, async () => {
      const left = this.#courier.timeLeft(id);
      if (left === 0) await Promise.all([this.#endTurn(id), this.#host.onLapse?.(id)]);
      else if (left) setTimeout(() => this.#awaitTurn(id), left).unref();
    });
  }

  /** @param {string} id */
  async #endTurn(id) {
    await this.#settle(id).catch(ignore);
    this.#courier.turnEnded(id);
  }

  /** @param {string} id */
  async #settle(id) {
    if (this.#courier.hasDoubts(id)) this.#courier.settle(id, await this.#host.history(id));
  }

  /** @param {Delivery | undefined} delivery */
  #notify(delivery) {
    const notice = delivery?.notice;
    if (notice) Promise.resolve().then(() => this.#host.notify?.(notice)).catch(ignore);
  }
}
