// The two steps around a shell command: Hypa's rewrite before it, and the shortening after it.

/** @typedef {import("../index.js").Session} Session */
/** @typedef {import("../index.js").Rewrite} Rewrite */
/** @typedef {Record<string, {permission?: unknown} | undefined>} Agents */

export class Output {
  /** @type {Map<string, Set<string>>} by session. A message may change the agent while an earlier one's calls still run. */
  #agents = new Map();
  #addon;
  #host;

  /**
   * @param {import("./addon.js").Addon} addon
   * @param {{
   *   directory: string,
   *   options?: Record<string, unknown>,
   *   config: () => {permission?: unknown, agent?: Agents},
   *   rulesOf: (sessionId: string) => Promise<unknown>,
   * }} host
   */
  constructor(addon, host) {
    this.#addon = addon;
    this.#host = host;
    addon.recordHypaOptions(host);
  }

  /** @param {string} sessionId @param {string} agent */
  sawAgent(sessionId, agent) {
    this.#agents.set(sessionId, (this.#agents.get(sessionId) ?? new Set()).add(agent));
  }

  /**
   * Call it once the guard has allowed the command. Changes `args` in place, and throws if Hypa blocks the command.
   * @param {Session} session
   * @param {{command: string, workdir?: unknown}} args
   * @returns {Promise<Rewrite | undefined>} its `variables` belong in the command's environment
   */
  async rewrite(session, args) {
    if (!this.#addon.usesHypa(this.#host)) return undefined;
    const { permission: general, agent: configured = {} } = this.#host.config();
    const names = [...(this.#agents.get(session.sessionId) ?? ["", ...Object.keys(configured)])];
    const permissions = {
      general,
      agents: names.map((name) => configured[name]?.permission),
      // Rules that cannot be read may forbid anything.
      session: await this.#host.rulesOf(session.sessionId).catch(() => "ask"),
    };
    const workdir = typeof args.workdir === "string" ? args.workdir : undefined;
    const rewrite = await this.#addon.rewriteAsync({ ...session, command: args.command, workdir, options: this.#host.options, permissions });
    if (rewrite.refusal) throw new Error(rewrite.refusal);
    args.command = rewrite.command;
    return rewrite;
  }

  /**
   * Changes `result` in place.
   * @param {Session} session
   * @param {{command: string, exitCode?: number, rewrite?: Rewrite}} call
   * @param {{title?: string, output: string, metadata?: {outputPath?: string, hypaRewrite?: unknown}}} result
   */
  async present(session, { command, exitCode, rewrite }, result) {
    const record = rewrite && rewrite.outcome !== "Passthrough" ? { input: rewrite.input, command: rewrite.command, outcome: rewrite.outcome } : undefined;
    const ran = { ...session, command, exitCode, output: result.output, outputPath: result.metadata?.outputPath, title: result.title, rewrite: record };
    try {
      Object.assign(result, ran.outputPath ? await this.#addon.presentOutputAsync(ran) : this.#addon.presentOutput(ran));
    } catch {
      // The output as it came is better than none.
    }
    if (record) result.metadata = { ...result.metadata, hypaRewrite: record };
  }
}
