// One HOME with a session and two worktrees, and what the model remembers of them.

import { setTimeout as sleep } from "node:timers/promises";
import { askGit, differences, leftovers } from "../support/checkouts.mjs";
import { FAULTS, Faults } from "../support/faults.mjs";
import { seeded } from "../support/random.mjs";
import { isIgnored, MainViewer, marksIn, WorktreeViewer } from "./view.mjs";

const TRACKED = ["a.txt", "b.txt", "src/c.txt", "src/d.txt", "src/deep/e.txt"];
export const NAMES = [...TRACKED, "f.txt", "lib/g.txt", "lib/h.txt", ".env", "notes/todo.txt"];
const linesOf = (name) => Array.from({ length: 12 }, (_, n) => `${name} line ${n}\n`).join("");
const FILES = { ...Object.fromEntries(TRACKED.map((name) => [name, linesOf(name)])), ".gitignore": ".env\nnotes/\nnode_modules/\n" };

/** A save this close to one of the agent's calls may count as the agent's. */
const GAP_MS = { agent: 70, user: 25 };

export function demand(isMet, problem) {
  if (!isMet) throw new Error(problem);
}

export function demandSame(wanted, found, problem) {
  const wrong = differences(wanted, found);
  demand(wrong.length === 0, `${problem}:\n${wrong.join("\n")}`);
}

export function demandKept(marks, isKept, problem) {
  const lost = [...marks].filter((mark) => !isKept(mark));
  demand(lost.length === 0, `${problem}: ${lost.join(", ")}`);
}

class Worktree {
  /** The user's marks that have stayed in the file where they were saved, each with {name, isRead}. */
  saves = new Map();
  /** The state before each undo that redo can still reverse exactly. */
  undone = [];
  /** {turn, state} from before the last turn with work, while nobody else has had a part in what followed. */
  undoTarget;

  constructor(home, name) {
    Object.assign(this, { name, folder: `${home.worktrees}/app/${name}`, viewer: new WorktreeViewer(home) });
  }

  /** After this, what undo and redo will give cannot be told exactly. */
  blur(turn) {
    Object.assign(this, { undone: [], undoTarget: { turn } });
  }
}

export class World {
  log = [];
  turn = 0;
  isInTurn = false;
  #marks = 0;
  #lastActed = { agent: 0, user: 0 };
  #writes = {};

  static async in(home, { mode, seed, tally }) {
    const world = Object.assign(new World(), { home, mode, tally, ...seeded(`${mode} ${seed}`), mainViewer: new MainViewer(home) });
    home.configure({ worktree: { git_dir: mode, stale_days: 0, allow_merge: true } });
    await home.repo(home.main, { files: FILES, origin: home.origin });
    await home.sh(`git clone -q '${home.origin}' colleague`, home.tmp);
    world.faults = await Faults.in(home);
    world.session = await home.session({ env: world.faults.env });
    world.worktrees = ["one", "two"].map((name) => new Worktree(home, name));
    world.main = await world.mainViewer.look();
    await world.enter(world.worktrees[0]);
    return world;
  }

  note(text) {
    this.log.push(text.replaceAll(this.home.dir, "~"));
  }

  count(event) {
    this.tally[event] = (this.tally[event] ?? 0) + 1;
  }

  mark(author) {
    return `${author}${++this.#marks}`;
  }

  /** Keeps the user's saves and the agent's calls far enough apart to be told apart. */
  async as(actor, work) {
    const wait = this.#lastActed[actor === "user" ? "agent" : "user"] + GAP_MS[actor] - performance.now();
    if (wait > 0) await sleep(wait);
    try {
      return await work();
    } finally {
      this.#lastActed[actor] = performance.now();
    }
  }

  async call(tool, args) {
    const result = await this.as("agent", () => this.session.call(tool, args));
    this.note(`  ${tool} ${JSON.stringify(args ?? {}).slice(0, 150)}: ${result.status} ${tool === "read" ? "" : JSON.stringify(result.output.slice(0, 300))}`);
    return result;
  }

  /** Takes the present worktree as it is now. Returns the view before and the new one. */
  async look() {
    const { here } = this;
    const [before, after] = [here.view, await here.viewer.look(here.folder, here.name, this.mode)];
    here.view = after;
    for (const [mark, { name }] of here.saves) if (!marksIn(after.state.files[name]).includes(mark)) here.saves.delete(mark);
    return [before, after];
  }

  async demandUnchanged(cause) {
    const [before, after] = await this.look();
    demandSame(before.state, after.state, `${cause} changed the worktree`);
    demandKept(before.held, (mark) => after.held.has(mark), `${cause} lost`);
  }

  async demandMainUnchanged() {
    demandSame(this.main.state, (await this.mainViewer.look()).state, "the main copy changed");
  }

  async endTurn() {
    await this.session.idle();
    this.isInTurn = false;
  }

  /** Without a look at what it did. */
  async startTurn() {
    await this.as("agent", () => this.session.say());
    this.turn++;
    this.isInTurn = true;
  }

  async ensureTurn() {
    if (this.isInTurn) return;
    await this.startTurn();
    await this.demandUnchanged("the start of a turn");
  }

  async restart() {
    await this.session.host.kill();
    await this.session.resume(await this.home.start({ env: this.faults.env }));
    this.isInTurn = false;
  }

  /** Runs `work`, one time in four with a fault at one of as many writes as this `kind` made before. */
  async risk(kind, work) {
    const [isFaulty, fault, at] = [this.below(4) === 0, this.pick(FAULTS), 1 + this.below(this.#writes[kind] ?? 40)];
    const outcome = await this.faults.during(this.session.host, isFaulty ? { fault, at } : {}, work);
    if (!outcome.struck) {
      if (outcome.error) throw outcome.error;
      this.#writes[kind] = Math.max(outcome.writes, Math.floor(0.8 * (this.#writes[kind] ?? 0)), 1);
      return outcome;
    }
    this.note(`  ${fault} at write ${at}: ${outcome.struck}`);
    this.count(fault);
    if (!outcome.isKilled) return outcome;
    await this.restart();
    // Git tells the user to delete the lock of a fetch that was killed.
    await this.home.sh("find .git/refs/remotes -name '*.lock' -delete");
    return outcome;
  }

  async demandSound() {
    // What a kill left of another worktree's git directory waits for the next call on that worktree.
    const waiting = this.worktrees.filter((other) => other !== this.here).map(({ name }) => `relay-draft-${name}`);
    const left = [this.home.main, this.here.folder].flatMap(leftovers).filter((name) => !waiting.includes(name));
    demand(left.length === 0, `left behind: ${left}`);
    await this.home.sh(`git fsck --no-dangling; git -C '${this.here.folder}' fsck --no-dangling`);
  }

  /** Switches to a worktree, which has to be as it was left, unless cleanup was free to remove it. */
  async enter(worktree) {
    if (!this.isInTurn) await this.startTurn();
    const { status, output } = await this.call("switch_project", { project_id: "app", worktree: worktree.name });
    demand(status === "ran", `the switch failed: ${output}`);
    this.here = worktree;
    const [before, after] = await this.look();
    const { mayBeRemoved, isForfeit } = worktree;
    Object.assign(worktree, { mayBeRemoved: false, isForfeit: false, isDiscarded: false });
    for (const save of worktree.saves.values()) save.isRead = true;
    worktree.blur(this.turn);
    if (isForfeit) worktree.saves.clear();
    if (!before || isForfeit) return;
    demand(before.dependency === after.dependency, "the patch to a dependency is lost");
    const isSame = differences(before.state, after.state).length === 0 && [...before.held].every((mark) => after.held.has(mark));
    if (!isSame && mayBeRemoved) return this.#demandRecoverable(worktree, before, after);
    demandSame(before.state, after.state, "the worktree came back changed");
    demandKept(before.held, (mark) => after.held.has(mark), "the worktree came back without");
  }

  /** Whatever cleanup took for merged, the main copy has to have all of it. */
  async #demandRecoverable(worktree, before, after) {
    this.count("removed");
    worktree.saves.clear();
    const { commit, files } = before.state;
    const { history, keepers } = await askGit(this.home, this.home.main, { history: "git log --all -p -m --format=", keepers: `git for-each-ref --contains ${commit} || true` });
    demand(keepers !== "", `cleanup removed the worktree, and no ref of the main copy keeps its tip ${commit}`);
    const kept = new Set([...marksIn(history), ...after.held]);
    demandKept(before.held, (mark) => kept.has(mark), "cleanup lost");
    demandKept(Object.keys(files).filter(isIgnored), (name) => name in after.state.files, "cleanup deleted");
    const committed = (await this.home.sh(`git ls-tree -r --name-only ${commit}`)).split("\n");
    demandKept(committed, (name) => name in files, "cleanup forgot the uncommitted deletion of");
  }
}
