// Eight processes switch, edit, commit, leave and clean up at random, and are killed at random.
// RELAY_STRESS_KILLS sizes the run, and RELAY_STRESS_SEED picks the steps; the timing is the machine's.

import test from "ava";
import { setTimeout as sleep } from "node:timers/promises";
import { read } from "./support/home.mjs";
import { homeFor, MODES } from "./support/worktrees.mjs";

const KILLS = Number(process.env.RELAY_STRESS_KILLS ?? 32);
const SEED = Number(process.env.RELAY_STRESS_SEED ?? 1);
const PROCESSES = 8;
const STEPS = ["switch", "switch", "write", "write", "commit", "stash", "leave", "cleanup", "cleanup", "idle", "idle", "fresh"];
const FILES = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`src/${n % 6}/${n}.txt`, `file ${n}\n`]));
const BESIDES = { "lib/code": "code\n", ".env": "A=1\n" };

function generator(seed) {
  let state = (seed * 2654435761) % 2147483647 || 1;
  return (below) => (state = (state * 48271) % 2147483647) % below;
}

class Worker {
  /** Each session with its acknowledged edits, as {name, text, way}. */
  histories = [];
  /** How long each step last took, so that a kill can land anywhere in it. */
  took = {};

  constructor(home, seed, tally) {
    Object.assign(this, { home, tally, random: generator(seed) });
  }

  async fresh() {
    await this.now?.session.idle();
    this.now = { session: await this.host.session(), edits: [], isBound: false };
    this.histories.push(this.now);
  }

  async switch() {
    await this.now.session.switch();
    this.now.isBound = true;
    // After a kill, a step may have to be done again, but none may fail.
    if (/Could not|user has committed/.test(this.now.session.notes)) throw new Error(this.now.session.notes);
  }

  async edit(way, act) {
    const text = `edit${this.tally.tried++}`;
    const name = way === "write" ? `${["", "ignored/", "src/1/"][this.random(3)]}${text}` : text;
    await act(name, text);
    this.now.edits.push({ name, text, way });
  }

  write = () => this.edit("write", (filePath, text) => this.now.session.must("write", { filePath, content: `${text}\n` }));
  commit = () => this.edit("commit", (name) => this.git(name, `git commit -qm ${name} -- ${name}`));
  // A shared stash is the main copy's too, so there the edit is only staged.
  stash = () => (this.tally.mode === "private" ? this.edit("stash", (name) => this.git(name, `git stash -q -- ${name}`)) : this.edit("stage", (name) => this.git(name, ":")));
  idle = () => this.now.session.idle();

  /** The command of a killed host runs on, so the next one waits for it. */
  git(name, last) {
    return this.now.session.run(`flock '${this.home.tmp}/${this.now.session.id}' sh -ec 'echo ${name} > ${name}; git add ${name}; ${last}'`);
  }

  async leave() {
    this.now.isBound = false;
    await this.now.session.must("leave_project");
  }

  async cleanup() {
    const reply = await this.now.session.must("cleanup_worktrees");
    this.tally.putAway += reply.split(": put away").length - 1;
    this.tally.removed += reply.split(": removed").length - 1;
    if (/left as it is|did not make|is gone/.test(reply)) throw new Error(reply);
  }

  async step() {
    let name = STEPS[this.random(STEPS.length)];
    if (["write", "commit", "stash"].includes(name) && !this.now.isBound) name = "switch";
    if (name === "fresh" && this.now.edits.length > 0) await this.retire();
    const [began, isKilled, share] = [performance.now(), name !== "fresh" && this.random(3) === 0, this.random(1000) / 1000];
    const work = this[name]();
    const isDone = work.then(() => true, () => true);
    if (!isKilled || (await Promise.race([isDone, sleep(share * (this.took[name] ?? 50))]))) {
      await work;
      this.took[name] = performance.now() - began;
      return;
    }
    this.tally.kills++;
    await this.host.kill();
    await work.catch((error) => {
      if (!error.message.startsWith("the host ended")) throw error;
    });
    this.host = await this.home.start();
    await this.now.session.resume(this.host);
  }

  async check({ session, edits }) {
    await session.resume(this.host);
    await session.switch();
    // In a shared git directory, fsck would trip over the others' commits in the making.
    const fsck = this.tally.mode === "private" ? "git fsck --no-dangling" : "true";
    const stashed = await session.run(`flock '${this.home.tmp}/${session.id}' ${fsck} && git stash list -p`);
    await session.idle();
    // Another process may put it away at any moment, except during a turn.
    await session.say();
    const published = (await this.home.sh(`git ls-tree --name-only ${session.branch}`)).split("\n");
    const isLost = ({ name, text, way }) =>
      way === "stash" ? !stashed.includes(`+${text}\n`) && !stashed.endsWith(`+${text}`) : read(`${session.workdir}/${name}`) !== `${text}\n` || (way === "commit" && !published.includes(name));
    const changed = Object.entries({ ...FILES, ...BESIDES }).filter(([name, text]) => read(`${session.workdir}/${name}`) !== text);
    this.tally.lost.push(...edits.filter(isLost), ...changed);
    this.tally.edits += edits.length;
  }

  /** Checks a session, and has it drop its work, so that a long run does not pile up worktrees. */
  async retire() {
    await this.check(this.histories.pop());
    const clear = this.tally.mode === "private" ? "git stash clear" : ":";
    await this.now.session.run(`git reset -q --hard main && git clean -qfdx && ${clear}`);
  }

  async run(kills) {
    this.host = await this.home.start();
    await this.fresh();
    while (this.tally.kills < kills) await this.step();
    for (const history of this.histories) if (history.edits.length > 0 || history === this.now) await this.check(history);
  }
}

for (const [index, mode] of MODES.entries()) {
  test.serial(`no acknowledged edit is lost, and the main copy stays as it is (${mode})`, async (t) => {
    const home = await homeFor(t, mode, { files: { ...FILES, ".gitignore": "ignored/\n.env\n", ".worktreeinclude": ".env\n" } });
    await home.repo(`${home.tmp}/lib`, { files: { code: BESIDES["lib/code"] } });
    await home.sh(`git submodule -q add '${home.tmp}/lib'; git commit -qm lib; echo A=1 > .env`);
    const before = await home.mainCopy();
    const tally = { mode, kills: 0, tried: 0, edits: 0, putAway: 0, removed: 0, lost: [] };
    const workers = Array.from({ length: PROCESSES }, (_, n) => new Worker(home, SEED * 100 + index * PROCESSES + n, tally));
    await Promise.all(workers.map((worker) => worker.run(KILLS / MODES.length)));

    t.log(JSON.stringify(tally));
    t.deepEqual(tally.lost, []);
    t.deepEqual(await home.mainCopy(), before);
    t.is(await home.sh("git fsck --no-dangling; git gc -q; find .git -name '*.lock'"), "");
    t.is(home.hosts.map((host) => host.printed).join(""), "");
  });
}
