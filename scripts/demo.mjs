// Runs the real opencode with this plugin, a scripted model and a throwaway HOME, and prints what happens.
// It works on a clone of this repository, or of the folder or URL given as the argument.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Home } from "../__test__/support/home.mjs";
import { opencode, runOpencode } from "../__test__/support/opencode.mjs";
import { root } from "./dependencies.mjs";

/** @typedef {{tool: string, args?: Record<string, string>}} Step */

const MOST_LINES = 8;
const NOTES = "RELAY-DEMO.md";
const home = new Home();

/** @param {string} text */
const say = (text) => console.log(text.replaceAll(home.dir, "~"));

/** @param {string} text */
function quote(text) {
  const lines = text.trim().split("\n");
  const shown = lines.length > MOST_LINES ? [...lines.slice(0, MOST_LINES), "…"] : lines;
  say(shown.map((line) => `      ${line}`).join("\n"));
}

/** With the user's own HOME, where their credentials are. @param {string} source */
function clone(source) {
  const cwd = process.env.INIT_CWD ?? process.cwd();
  const git = spawnSync("git", ["clone", "--quiet", "--no-hardlinks", "--", source, home.main], { cwd, encoding: "utf8" });
  if (git.status === 0) return;
  const cause = git.error?.message ?? git.stderr.trim();
  throw new Error(`${source} could not be cloned (${cause}). Name a git repository: npm start -- FOLDER_OR_URL`);
}

/**
 * One `opencode run`. Returns the session's id.
 * @param {string} prompt @param {Step[]} steps @param {string} [session]
 */
async function message(prompt, steps, session) {
  say(`\n$ opencode run ${session ? `--session ${session} ` : ""}"${prompt}"`);
  const run = await runOpencode(home, { prompt, steps, session });
  for (const { tool, args, text } of run.results) {
    say(`\n  > ${tool} ${args.command ?? args.filePath ?? args.project_id ?? ""}`.trimEnd());
    quote(text);
  }
  if (run.exitCode !== 0 || run.results.length !== steps.length) throw new Error(`opencode stopped early. ${run.stderr}`);
  return run.session;
}

/** @param {string} command @returns {Step} */
const bash = (command) => ({ tool: "bash", args: { command } });

/** @param {string} source */
async function demonstrate(source) {
  if (!opencode) throw new Error("opencode is not installed for this platform. Run `npm ci`, then try again.");
  clone(source);
  // The demo has no credentials, and should not touch the original.
  await home.sh("git remote remove origin");
  say(`A clone of ${source} is the main copy, at ${home.main}. The model is scripted; all else is real.`);
  const before = await home.mainCopy();

  const session = await message("Add a notes file to app, and commit it.", [
    { tool: "list_project" },
    { tool: "switch_project", args: { project_id: "app" } },
    { tool: "write", args: { filePath: NOTES, content: "A first draft.\n" } },
    { tool: "edit", args: { filePath: NOTES, oldString: "A first draft.", newString: "Written in a worktree." } },
    bash(`git add -f ${NOTES} && git commit -m "Add notes"`),
    { tool: "write", args: { filePath: path.join(home.main, NOTES), content: "A slip.\n" } },
    bash(`node -e 'try { fs.writeFileSync("${path.join(home.main, NOTES)}", "") } catch (e) { console.log(e.message); process.exit(1) }'`),
  ]);
  await message("Where were we?", [bash("pwd && git log --oneline -2"), bash(`cat ${NOTES}`)], session);

  const branches = "git for-each-ref --format='%(refname:short): %(subject)' refs/heads";
  say("\nThe branches in the main repository, after both processes have exited:");
  quote(await home.sh(branches));
  if (!isDeepStrictEqual(await home.mainCopy(), before)) throw new Error("The main copy has changed. Is there a kernel sandbox here? See docs/sandbox.md.");
  say("\nThe main copy's files, HEAD, index, config and hooks are unchanged.");
}

process.once("SIGINT", () => home.remove().then(() => process.exit(130)));
try {
  await demonstrate(process.argv[2] ?? fs.realpathSync(root));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  await home.remove();
}
