// Makes one write below a test's HOME fail, or kill the host. faults.c does it from inside the processes.

import fs from "node:fs";
import { needs, packageRoot } from "./programs.mjs";

export const FAULTS = ["one failure", "a full disk", "a kill"];
/** In the order of the library's enum. */
const SETTINGS = ["off", "count", ...FAULTS];
const [CONTROL_BYTES, COUNT_AT, STRUCK_AT] = [1024, 12, 16];

/** Like `needs`, for preloading a library. */
export const needsFaults = (test) => (process.platform === "linux" ? needs(test, "cc") : (title, body) => test.skip(`${title} (only on Linux)`, body));

let library;

export class Faults {
  /** Hosts that are started with the result's `env` can be struck. */
  static async in(home) {
    // In TMPDIR, the one place outside a worktree where a confined command may write.
    const [file, control] = [`${home.tmp}/faults.so`, `${home.tmp}/faults`];
    library ??= home.sh(`cc -shared -fPIC -o '${file}' '${packageRoot}/__test__/support/faults.c' -ldl`, home.tmp).then(() => fs.readFileSync(file));
    fs.writeFileSync(file, await library);
    fs.writeFileSync(control, Buffer.alloc(CONTROL_BYTES));
    // io_uring would take node's writes past the library.
    return Object.assign(new Faults(), { control, env: { LD_PRELOAD: file, FAULTS_CONTROL: control, FAULTS_BELOW: home.dir, UV_USE_IO_URING: "0" } });
  }

  #set(...numbers) {
    fs.writeFileSync(this.control, new Int32Array(numbers), { flag: "r+" });
  }

  /**
   * Runs `work` with the fault set for write number `at`; without a fault it only counts.
   * Returns {value or error, writes, struck, isKilled}, where `struck` names the call that was hit, if any.
   */
  async during(host, { fault = "count", at = 0 }, work) {
    fs.writeFileSync(this.control, Buffer.alloc(CONTROL_BYTES), { flag: "r+" });
    this.#set(SETTINGS.indexOf(fault), at, host.child.pid);
    const outcome = await work().then((value) => ({ value }), (error) => ({ error }));
    this.#set(SETTINGS.indexOf("off"));
    const control = fs.readFileSync(this.control);
    const struck = control.toString("utf8", STRUCK_AT, control.indexOf(0, STRUCK_AT));
    const isKilled = fault === "a kill" && struck !== "";
    if (isKilled) await host.kill();
    return { ...outcome, writes: control.readInt32LE(COUNT_AT), struck, isKilled };
  }
}
