// Keeps the host's calls into the core in order. Turns begin and end on other threads, and the host
// does not wait for its event handlers, so each session's steps queue up behind those of its root.

/** @typedef {import("../index.js").Session} Session */

const ignore = () => {};

export class Sessions {
  /** @type {Map<string, Promise<string>>} */
  #roots = new Map();
  /** @type {Map<string, Promise<unknown>>} by root */
  #queues = new Map();
  /** When each session's latest turn is ready. @type {Map<string, Promise<unknown>>} */
  #ready = new Map();
  /** For the exit, when nothing can be looked up. @type {Map<string, Session>} */
  #described = new Map();
  #steps;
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
    this.#steps = new addon.adapter.TurnSteps();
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

  /**
   * Queues the calls that the core asks for. It logs their failures, and the guard or the next turn reports them.
   * @param {string} id @param {import("../index.js").adapter.SessionEvent} event @param {string} [request]
   */
  #report(id, event, request) {
    const queued = this.#steps.after(id, event).map((step) => {
      if (step !== "beginTurn") return this.queue(id, this.#addon[step]).catch(ignore);
      const begun = this.queue(id, (session) => {
        this.#described.set(id, session);
        return this.#addon.beginTurn({ ...session, request }, this.#host.onProgress);
      });
      this.#ready.set(id, begun.catch(ignore));
      return this.#ready.get(id);
    });
    return Promise.all(queued);
  }

  /** Waits until the session's turn has begun and is ready. @param {string} id @param {string} [request] */
  async inTurn(id, request) {
    void this.#report(id, "active", request);
    await this.#ready.get(id);
    return this.describe(id);
  }

  /**
   * Runs one of the plugin's own tools.
   * @param {string} id
   * @param {Pick<import("../index.js").OwnToolCall, "tool" | "args">} call
   * @param {(line: string) => void} onProgress
   */
  async runTool(id, call, onProgress) {
    const text = await this.queue(id, (session) => this.#addon.runTool({ ...session, ...call }, onProgress));
    void this.#report(id, "ranOwnTool");
    return text;
  }

  /** @param {string} id */
  async endTurn(id) {
    await this.#report(id, "idle");
  }

  /** @param {string} id */
  async forget(id) {
    await this.#report(id, "deleted");
    this.#ready.delete(id);
    this.#described.delete(id);
  }

  /** Finishes all that is pending, and ends every session that this process served. */
  async close() {
    // A subagent's turn has to be over before its parent's worktree can be put away.
    await Promise.all(this.#steps.openSessions().map((id) => this.#report(id, "idle")));
    await Promise.all(this.#steps.openSessions().map((id) => this.#report(id, "closing")));
    await Promise.all(this.#queues.values());
    this.#described.clear();
  }

  /** The same while the process is exiting, when nothing can be awaited. */
  closeAtExit() {
    for (const session of this.#described.values()) this.#addon.endSessionAtExit(session);
  }
}
