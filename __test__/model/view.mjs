// A checkout as the model sees it. Every line that anyone writes is a unique mark, so loss is a matter of sets.

import fs from "node:fs";
import { askGit, filesOf, gitDirsOf } from "../support/checkouts.mjs";
import { read } from "../support/home.mjs";

export const marksIn = (text = "") => text.match(/\b(?:agent|user|main|colleague)\d+\b/g) ?? [];
export const isIgnored = (name) => name === ".env" || name.startsWith("notes/");
export const DEPENDENCY = "node_modules/dep/index.js";

/** Changes whenever git's answers could. Most steps leave it alone, and then no process is started. */
function stampOf({ own, common }) {
  const refs = fs.readdirSync(`${common}/refs`, { recursive: true }).map((name) => `${common}/refs/${name}`);
  const files = [`${own}/HEAD`, `${own}/index`, `${common}/packed-refs`, `${common}/logs/refs/stash`, ...refs];
  return files.map((file) => (fs.statSync(file, { throwIfNoEntry: false })?.isFile() ? file + fs.readFileSync(file, "latin1") : "")).join();
}

class Viewer {
  #last = {};

  constructor(home) {
    this.home = home;
  }

  async ask(folder, commands) {
    const gitDirs = gitDirsOf(folder);
    const stamp = stampOf(gitDirs);
    if (this.#last.stamp !== stamp) this.#last = { stamp, answers: await askGit(this.home, folder, commands) };
    return { ...this.#last.answers, head: read(`${gitDirs.own}/HEAD`), merging: read(`${gitDirs.own}/MERGE_HEAD`) };
  }
}

const INDEX = { commit: "git rev-parse HEAD", index: "git ls-files --stage", staged: "git ls-files --format='%(objectname)' | git cat-file --batch" };
const held = (files, ...texts) => new Set(marksIn([...Object.values(files), ...texts].join("\n")));

/** Gives `state`, to compare, and `held`: the marks in files, the index, commits and stashes. */
export class WorktreeViewer extends Viewer {
  async look(folder, name, mode) {
    const stash = mode === "private" ? "git stash list --format=%H" : ":";
    const { staged, history, ...inGit } = await this.ask(folder, {
      ...INDEX,
      side: `git for-each-ref refs/heads/side-${name}`,
      stash,
      history: `git log -p -m --format= HEAD $(git for-each-ref --format='%(objectname)' refs/heads/opencode/${name} refs/heads/side-${name}) $(${stash})`,
    });
    // Undo does not cover dependencies, so the one that the agent may patch is followed apart.
    const { [DEPENDENCY]: dependency, ...files } = filesOf(folder);
    return { state: { files, ...inGit }, held: held(files, staged, history), dependency };
  }
}

/** Its `state` leaves out the refs that the plugin or a shared worktree's git may write. */
export class MainViewer extends Viewer {
  async look() {
    const { main } = this.home;
    const { staged, refs, ...inGit } = await this.ask(main, { ...INDEX, refs: "git for-each-ref --format='%(refname) %(objectname)'" });
    const usersRefs = refs.split("\n").filter((line) => !/^refs\/(heads\/(opencode\/|side-)|remotes\/|relay\/removed\/)/.test(line)).join("\n");
    const files = filesOf(main);
    return { state: { files, ...inGit, refs: usersRefs, config: read(`${main}/.git/config`), hooks: filesOf(`${main}/.git/hooks`) }, held: held(files, staged) };
  }
}
