// Short ways to script the model, and to check what each call gave.

import { says } from "./sandbox.mjs";

export const call = (tool, args) => ({ tool, args });
export const bash = (command) => call("bash", { command });
export const SWITCH = call("switch_project", { project_id: "app" });

/** Each row is a step and what its result has to say. Returns the run. */
export async function play(t, { runOpencode }, home, rows, { stderr = /^$/, ...options } = {}) {
  const run = await runOpencode(home, { steps: rows.map(([step]) => step), ...options });
  t.is(run.exitCode, 0, run.stderr);
  t.regex(run.stderr, stderr);
  const checked = rows.filter((row) => row.length > 1);
  t.is(run.results.length, checked.length, JSON.stringify(run.results.at(-1)));
  checked.forEach(([, wanted], index) => says(t, run.results[index].text, wanted));
  return run;
}
