// The two steps around a shell command: Hypa's rewrite before it, and the shortening after it.

/** @typedef {import("../index.js").Session} Session */
/** @typedef {import("../index.js").Rewrite} Rewrite */
/** @typedef {(sessionId: string, agent?: string) => Promise<import("../index.js").RewriteCall["permissions"]>} PermissionsOf */

export class Output {
  #addon;
  #host;
  #permissionsOf;

  /**
   * @param {import("./addon.js").Addon} addon
   * @param {{directory: string, options?: Record<string, unknown>, permissionsOf: PermissionsOf}} host
   */
  constructor(addon, { directory, options, permissionsOf }) {
    this.#addon = addon;
    this.#host = { directory, options };
    this.#permissionsOf = permissionsOf;
    addon.recordHypaOptions(this.#host);
  }

  /**
   * Call it once the guard has allowed the command. Changes `args` in place, and throws if Hypa blocks the command.
   * @param {Session} session
   * @param {{command: string, workdir?: unknown}} args
   * @param {string} [agent] if the host says which one is calling
   * @returns {Promise<Rewrite | undefined>} its `variables` belong in the command's environment
   */
  async rewrite(session, args, agent) {
    if (!this.#addon.usesHypa(this.#host)) return undefined;
    // Rules that cannot be read may forbid anything.
    const permissions = await this.#permissionsOf(session.sessionId, agent).catch(() => ({ session: "ask" }));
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
