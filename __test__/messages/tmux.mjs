// A tmux server of one's own, on a private socket.

import { execFileSync } from "node:child_process";
import { eventually } from "./agents.mjs";

export class Tmux {
  #isRunning = false;

  constructor(home) {
    this.home = home;
    this.socket = `${home.tmp}/tmux`;
  }

  run(args, input) {
    return execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", this.socket, ...args], { env: this.home.env, encoding: "utf8", input }).trimEnd();
  }

  /** Starts a program in a window of its own. Returns the pane's id. */
  open(argv, env = {}, cwd = this.home.dir) {
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    this.#isRunning = true;
    return this.run(["new-session", "-d", "-P", "-F", "#{pane_id}", "-x", "100", "-y", "50", "-c", cwd, "env", ...variables, ...argv]);
  }

  screen(pane) {
    return this.run(["capture-pane", "-p", "-t", pane]);
  }

  until(pane, pattern) {
    return eventually(() => pattern.test(this.screen(pane)), () => `${pattern} in\n${this.screen(pane)}`);
  }

  keys(pane, ...keys) {
    this.run(["send-keys", "-t", pane, ...keys]);
  }

  /** What a program in that pane finds in its environment. */
  variables(pane) {
    return { TMUX: `${this.socket},${this.run(["display-message", "-p", "#{pid}"])},0`, TMUX_PANE: pane };
  }

  close() {
    if (this.#isRunning) this.run(["kill-server"]);
  }
}
