// update, merge, undo and redo meet a failure, a full disk or a kill at one write after another.
// By default a few writes are tried, spread over the action. RELAY_EVERY_WRITE=1 tries each, with each fault.

import test from "ava";
import { askGit, differences, filesOf, gitDirsOf, leftovers } from "./support/checkouts.mjs";
import { FAULTS, Faults, needsFaults } from "./support/faults.mjs";
import { put, read } from "./support/home.mjs";
import { homeFor, inBothModes, turn } from "./support/worktrees.mjs";

const IS_EVERY_WRITE = process.env.RELAY_EVERY_WRITE === "1";
const TRIALS = 9;
const LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const FILES = { "a.txt": LINES, "b.txt": LINES, "c.txt": LINES, "old/gone.txt": "gone\n", run: "run\n", ".gitignore": ".env\n*.log\n" };
const CHANGES = "sed -i.log s/9/nine/ a.txt b.txt; rm *.log; git rm -qr old; mkdir new; echo new > new/file; chmod +x run; ln -s run link; git add -A; git commit -qm changes";
const argumentsOf = (action) => (action === "update with conflicts" ? { action: "update", leave_conflicts: true } : { action });
const OPPOSITE = { undo: "redo", redo: "undo" };

async function busyTurn(home, session) {
  put(session.workdir, { ".env": "KEY=mine\n", "draft.txt": "the user's draft\n" });
  await session.say();
  await session.must("read", { filePath: ".env" });
  await turn(session, `${CHANGES}; echo staged >> c.txt; git add c.txt; echo unstaged >> c.txt; echo KEY=other > .env; echo made > made.log`);
}

/** Each leaves the session idle, just before its action. */
const SET_UPS = {
  async update(home, session) {
    await turn(session, "echo c >> c.txt; git commit -qam c; sed -i.log s/1/staged/ a.txt; git add a.txt; sed -i.log s/5/unstaged/ a.txt; echo draft > draft.txt");
    await home.sh(`${CHANGES}; git push -q`);
  },
  async "update with conflicts"(home, session) {
    await turn(session, "sed -i.log s/9/mine/ a.txt; git commit -qam mine; sed -i.log s/1/unstaged/ b.txt; echo draft > draft.txt");
    await home.sh(`${CHANGES}; git push -q`);
  },
  async merge(home, session) {
    await turn(session, CHANGES);
    await home.commit({ "a.txt": LINES.replace("1", "one") });
    put(home.main, { "c.txt": "the user's edit\n", "draft.txt": "the user's draft\n", ".env": "KEY=mine\n" });
  },
  undo: busyTurn,
  async redo(home, session) {
    await busyTurn(home, session);
    await session.must("worktree", { action: "undo" });
    await session.idle();
  },
};

async function stateOf(home, folder) {
  const { own } = gitDirsOf(folder);
  // A merge commit's id depends on the second in which it was made.
  const inGit = await askGit(home, folder, { commit: "git log -1 --format='%T %P'", index: "git ls-files --stage" });
  return { files: filesOf(folder), head: read(`${own}/HEAD`), merging: read(`${own}/MERGE_HEAD`), ...inGit };
}

class Sweep {
  static async of(t, mode, action) {
    const home = await homeFor(t, mode, { files: FILES, worktree: { allow_merge: true, stale_days: 7 } });
    const faults = await Faults.in(home);
    const session = await home.bound({ env: faults.env });
    await session.idle();
    await SET_UPS[action](home, session);
    await session.host.stop();
    await home.sh(`cp -a '${home.dir}' '${home.root}/saved'`);
    return Object.assign(new Sweep(), { home, faults, session, action });
  }

  async state() {
    return { worktree: await stateOf(this.home, this.session.workdir), main: await stateOf(this.home, this.home.main) };
  }

  async restart() {
    await this.session.resume(await this.home.start({ env: this.faults.env }));
  }

  /** From a copy of the set-up, since what an earlier trial left behind would save this one some writes. */
  async attempt(fault) {
    const { home, session, action } = this;
    await session.host.kill();
    const refresh = (folder) => `git -C '${folder}' update-index -q --refresh`;
    await home.sh(`rm -rf '${home.dir}'; cp -a saved '${home.dir}'; ${refresh(home.main)}; ${refresh(session.workdir)}`, home.root);
    await this.restart();
    await session.say();
    this.before ??= await this.state();
    return this.faults.during(session.host, fault, () => session.call("worktree", argumentsOf(action)));
  }

  /** Returns the number of writes. */
  async rehearse() {
    const { value, error, writes } = await this.attempt({});
    this.after = await this.state();
    if (differences(this.before, this.after).length === 0) throw error ?? new Error(`${this.action} changed nothing, with no fault: ${value.output}`);
    return writes;
  }

  async isAs(state) {
    return differences(state, await this.state()).length === 0;
  }

  async expect(wanted, when) {
    const wrong = differences(wanted, await this.state());
    if (wrong.length > 0) throw new Error(`${when}:\n${wrong.join("\n")}`);
  }

  async check({ value, error, isKilled }) {
    const { home, session, action, before, after } = this;
    if (error && !isKilled) throw error;
    // A reply may also report the lack of space in place of failing, or beside a success.
    const isDone = value?.status === "ran" && (!/space/i.test(value.output.replaceAll("workspace", "")) || (await this.isAs(after)));
    let reached = isDone ? after : before;
    if (isKilled) await this.restart();
    else await this.expect(reached, `not as ${reached === after ? "after" : "before"}, with the reply "${value.output}"`);

    await session.say();
    if (isKilled) reached = (await this.isAs(after)) ? after : before;
    await this.expect(reached, isKilled ? "neither as after nor as before" : "changed by the next turn");
    const left = [home.main, session.workdir].flatMap(leftovers);
    if (left.length > 0) throw new Error(`left behind: ${left}`);

    // The records have to agree with the files, or the way on is closed.
    const next = reached === before ? action : OPPOSITE[action];
    if (next) {
      const reply = await session.must("worktree", argumentsOf(next));
      await this.expect(reached === before ? after : before, `wrong after a further ${next}, with the reply "${reply}"`);
    }
    await home.sh(`git fsck --no-dangling; git -C '${session.workdir}' fsck --no-dangling`);
  }
}

/** The faults take turns, and the two modes get different writes. */
function someOf(writes, mode) {
  const offset = mode === "private" ? 0.3 : 0.8;
  return Array.from({ length: TRIALS }, (_, n) => ({ fault: FAULTS[n % FAULTS.length], at: Math.ceil(((n + offset) * writes) / TRIALS) }));
}

const allOf = (writes) => Array.from({ length: writes }, (_, n) => FAULTS.map((fault) => ({ fault, at: n + 1 }))).flat();

for (const action of Object.keys(SET_UPS)) {
  inBothModes(needsFaults(test), `${action} is all or nothing, whichever write fails or kills`, async (t, mode) => {
    const sweep = await Sweep.of(t, mode, action);
    const writes = await sweep.rehearse();
    const wrong = [];
    let struck = 0;
    for (const fault of IS_EVERY_WRITE ? allOf(writes) : someOf(writes, mode)) {
      const outcome = await sweep.attempt(fault);
      if (outcome.struck) struck++;
      await sweep.check(outcome).catch(({ message }) => wrong.push(`${fault.fault} at write ${fault.at} (${outcome.struck}): ${message}`));
      // A sign of life: ava's time limit is for the whole sweep otherwise.
      t.timeout(300_000);
    }
    t.log(`${writes} writes, ${struck} faults, ${wrong.length} wrong`);
    t.true(struck > 0);
    t.true(wrong.length === 0, wrong.join("\n\n"));
    t.is(sweep.home.hosts.map((host) => host.printed).join(""), "");
  });
}
