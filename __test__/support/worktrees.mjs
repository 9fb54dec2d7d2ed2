// What the tests of worktrees share.

import fs from "node:fs";
import { makeHome } from "./home.mjs";

export const MODES = ["private", "shared"];

/** A HOME whose worktrees are stale as soon as they are idle. `worktree` adds to that table of the config. */
export function homeFor(t, mode, { worktree, config, ...options } = {}) {
  return makeHome(t, { ...options, config: { worktree: { git_dir: mode, stale_days: 0, ...worktree }, ...config } });
}

/** Declares the test once for each kind of git directory. */
export function inBothModes(test, title, body) {
  for (const mode of MODES) test(`${title} (${mode})`, (t) => body(t, mode));
}

/** A command that commits a file. */
export const commit = (name, text = name) => `echo ${text} > ${name}; git add ${name}; git commit -qm ${name}`;

/** One whole turn, in which every step has to succeed. Returns the trimmed output. */
export async function turn(session, command) {
  const output = await session.run(`set -e; ${command}`);
  await session.idle();
  return output;
}

/** Runs cleanup_worktrees from another session of the same process. */
export async function cleanUp({ host }, args) {
  const other = await host.session();
  const reply = await other.must("cleanup_worktrees", args);
  await other.idle();
  return reply;
}

export const lineOf = (reply, { name }) => reply.split("\n").find((line) => line.includes(`/${name}:`));

export const ownFolder = (home, { name }) => `${home.worktrees}/.relay/app/worktrees/${name}`;

export const entries = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);

/** Forgets all that no ref reaches. */
export const PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now";
