// The kernel's back ends, and checks on a call's result.

import { spawnSync } from "node:child_process";
import { packageRoot } from "./programs.mjs";

export const BACKENDS = process.platform === "darwin" ? ["seatbelt"] : ["namespace", "landlock"];

const works = (backend) => spawnSync(`${packageRoot}/bin/opencode-relay-shell`, ["--relay-probe", backend]).status === 0;

/** Like `needs`, for a back end. */
export function needsBackend(test, backend) {
  if (works(backend)) return test;
  if (process.env.CI) return (title) => test(title, (t) => t.fail(`the kernel offers no ${backend} sandbox`));
  return (title, body) => (test.skip ?? test)(`${title} (no ${backend} sandbox here)`, body);
}

/** Declares the test once for each back end. The body gets `t` and the back end's name. */
export function onEachBackend(test, title, body) {
  for (const backend of BACKENDS) needsBackend(test, backend)(`${backend}: ${title}`, (t) => body(t, backend));
}

/** A command whose write only the kernel can see. */
export const scriptWriting = (file) => `node -e 'try { fs.appendFileSync(process.argv[1], "x") } catch (e) { console.log(e.message); process.exit(1) }' '${file}'`;

/** `wanted` is a regular expression or a part of the text. */
export function says(t, text, wanted) {
  t.true(typeof wanted === "string" ? text.includes(wanted) : wanted.test(text), `wanted ${wanted} in: ${text}`);
}

/** Checks that the call did not run, or that one of the plugin's tools declined it, and why. */
export function declined(t, { status, output }, wanted) {
  t.not(status, "ran", `wanted ${wanted}, but it ran: ${output}`);
  says(t, output, wanted);
}
