// Keeps the host's calls into the core in order. Turns begin and end on other threads, and the host
// does not wait for its event handlers, so each session's steps queue up behind those of its root.

/** @typedef {import("../index.js").Session} Session */

const ignore = () => {};

export class Sessions {
  /** @type {Map<string, Promise<string>>} */
  #roots = new Map();
  /** @type {Map<string, Promise<unknown>>} by root */
  #queues = new Map();
  /** When each running turn is ready. @type {Map<string, Promise<unknown>>} */
  #turns = new Map();
  /** @type {Map<string, Session>} */
  #served = new Map();
  #addon;
  #host;

  /**
   * @param {import("./addon.js").Addon} addon
   * @param {{
   *   parentOf: (id: string) => Promise<string | undefined>,
   *   facts: () => Omit<Session, "sessionId" | "rootSessionId">,
   *   onProgress?: (line: string) => void,
   * }} host
   */
  constructor(addon, host) {
    this.#addon = addon;
    this.#host = host;
  }

  /** Saves the look-up of a parent. @param {string} id @param {string | undefined} parent */
  created(id, parent) {
    this.#remember(id, Promise.resolve(parent));
  }

  /** @param {string} id @param {Promise<string | undefined>} parent */
  #remember(id, parent) {
    const root = parent.then((found) => (found ? this.#root(found) : id));
    root.catch(() => this.#roots.delete(id));
    this.#roots.set(id, root);
    return root;
  }

  /** @param {string} id @returns {Promise<string>} */
  #root(id) {
    return this.#roots.get(id) ?? this.#remember(id, this.#host.parentOf(id));
  }

  /** @param {string} id @returns {Promise<Session>} */
  async describe(id) {
    return { sessionId: id, rootSessionId: await this.#root(id), ...this.#host.facts() };
  }

  /** @template T @param {string} id @param {(session: Session) => Promise<T>} step @returns {Promise<T>} */
  async queue(id, step) {
    const session = await this.describe(id);
    const root = session.rootSessionId ?? id;
    const done = (this.#queues.get(root) ?? Promise.resolve()).then(() => step(session));
    this.#queues.set(root, done.catch(ignore));
    return done;
  }

  /** A failure is left for the guard to report. @param {string} id @param {string} [request] */
  #prepare(id, request) {
    const begin = (/** @type {Session} */ session) => {
      this.#served.set(id, session);
      return this.#addon.beginTurn({ ...session, request }, this.#host.onProgress);
    };
    return this.queue(id, begin).catch(ignore);
  }

  /** Begins a turn unless one is running, and waits until it is ready. @param {string} id @param {string} [request] */
  async inTurn(id, request) {
    if (!this.#turns.has(id)) this.#turns.set(id, this.#prepare(id, request));
    await this.#turns.get(id);
    return this.describe(id);
  }

  /**
   * Runs one of the plugin's own tools. A worktree that it has switched to is scanned while the model thinks.
   * @param {string} id
   * @param {Pick<import("../index.js").OwnToolCall, "tool" | "args">} call
   * @param {(line: string) => void} onProgress
   */
  async runTool(id, call, onProgress) {
    const text = await this.queue(id, (session) => this.#addon.runTool({ ...session, ...call }, onProgress));
    if (this.#turns.has(id)) this.#turns.set(id, this.#prepare(id));
    return text;
  }

  /** The core logs a failure, and tells the next turn. @param {string} id */
  async endTurn(id) {
    if (this.#turns.delete(id)) await this.queue(id, this.#addon.endTurn).catch(ignore);
  }

  /** @param {string} id */
  async forget(id) {
    await this.endTurn(id);
    this.#served.delete(id);
    await this.queue(id, this.#addon.forgetSession).catch(ignore);
  }

  /** Finishes all that is pending, and ends every session that this process served. */
  async close() {
    await Promise.all([...this.#turns.keys()].map((id) => this.endTurn(id)));
    await Promise.allSettled([...this.#served.keys()].map((id) => this.queue(id, this.#addon.endSession)));
    this.#served.clear();
    await Promise.all(this.#queues.values());
  }

  /** The same while the process is exiting, when nothing can be awaited. */
  closeAtExit() {
    for (const session of this.#served.values()) this.#addon.endSessionAtExit(session);
  }
}
