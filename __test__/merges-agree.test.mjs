// The forecast in status, update and merge are held to a real `git merge` of random pairs of histories.
// RELAY_MERGE_CASES sizes the run, and RELAY_MERGE_SEED picks other cases.

import test from "ava";
import fs from "node:fs";
import { askGit, differences, filesOf } from "./support/checkouts.mjs";
import { CONFIGURE_DRIVERS, diverge, isFreeFor, START } from "./support/histories.mjs";
import { put, read } from "./support/home.mjs";
import { seeded } from "./support/random.mjs";
import { homeFor, inBothModes, MODES } from "./support/worktrees.mjs";

const CASES = Number(process.env.RELAY_MERGE_CASES ?? 52);
const SEED = Number(process.env.RELAY_MERGE_SEED ?? 1);
const UNMERGED = "git diff --name-only --diff-filter=U";

/** Git moves a file that is in a folder's way to `NAME~SIDE`, and a side's label depends on how it was named. */
const listed = (paths) => [...new Set(paths.filter(Boolean).map((path) => path.replace(/~.*/, "")))].sort().join(" ");

class Case {
  wrong = [];

  constructor(home, session, random) {
    Object.assign(this, { home, session, random, scratch: `${home.tmp}/scratch` });
  }

  compare(what, wanted, found) {
    this.wrong.push(...differences(wanted, found, what));
  }

  act(action, more) {
    return this.session.call("worktree", { action, ...more });
  }

  /** Each case has a worktree of its own, since what is known of an earlier one's history could decide for it. */
  async prepare(number, start) {
    const { home, session, random } = this;
    await home.sh(`git reset -q --hard ${start}; git clean -qfd`);
    await session.switch({ worktree: `case${number}` });
    this.story = diverge(random, number, { agent: session.workdir, user: home.main });
    const commit = (side) => `git add -A; git commit -q --allow-empty -m '${side} ${number}'; git rev-parse HEAD`;
    [this.work, this.base] = [await session.run(commit("agent")), await home.sh(commit("user"))];
    await session.say();
    await home.sh(`git fetch -q '${home.main}' main ${session.branch}`, this.scratch);
  }

  /** What git makes of merging `theirs` into `ours`, with `dirt` written over the files. */
  async gitMerge(ours, theirs, dirt = {}) {
    const { home, scratch } = this;
    await home.sh(`git reset -q --hard ${ours}; git clean -qfd`, scratch);
    put(scratch, dirt);
    const { said, unmerged, tree, commit } = await askGit(home, scratch, {
      said: `git merge -q --no-edit ${theirs} 2>&1 || true`,
      unmerged: UNMERGED,
      tree: "git rev-parse HEAD^{tree}",
      commit: "git rev-parse HEAD",
    });
    const isStopped = fs.existsSync(`${scratch}/.git/MERGE_HEAD`);
    return { said, tree, isStopped, isMerged: commit !== ours, conflicts: listed(unmerged.split("\n")), files: filesOf(scratch) };
  }

  /** Unstaged edits and untracked files, often where the agent's work lands. */
  async dirt() {
    const { home, random } = this;
    const touched = (await home.sh(`git diff --name-only --no-renames ${this.base}...${this.work}`)).split("\n");
    const names = Array.from({ length: random.pick([0, 1, 1, 2, 2]) }, () => random.pick(random.pick([touched, ["a.txt", "b.txt", "lib/three.txt", "draft.txt", "lib/draft.txt"]])));
    // One at most below each top name, or one could be in another's way.
    const apart = new Map(names.filter((name) => name && isFreeFor(home.main, name)).map((name) => [name.split("/")[0], name]));
    return Object.fromEntries([...apart.values()].map((name) => [name, `${read(`${home.main}/${name}`) ?? ""}the user's draft\n`]));
  }

  async checkMerge() {
    const { home, base, work } = this;
    const dirt = await this.dirt();
    this.story.push(`dirty: ${Object.keys(dirt).join(", ")}`);
    const [clean, git] = [await this.gitMerge(base, work), await this.gitMerge(base, work, dirt)];
    put(home.main, dirt);
    const before = await home.mainCopy();
    const { output } = await this.act("merge");
    const after = await home.mainCopy();
    const tree = await home.sh("git rev-parse HEAD^{tree}");
    const what = `merge ("${output}")`;
    if (git.isMerged) this.compare(what, { tree: git.tree, files: git.files }, { tree, files: filesOf(home.main) });
    else this.compare(`${what}, which git does not make`, before, after);
    // With a conflict as well as a file in the way, either is a reason.
    const blockers = Object.keys(dirt).filter((name) => !git.isMerged && !git.isStopped && git.said.includes(name.split("/")[0]));
    const named = (names) => names.filter((name) => output.includes(name));
    const conflicts = clean.conflicts.split(" ").filter(Boolean);
    if (clean.isMerged && blockers.length > 0 && named(blockers).length === 0) this.wrong.push(`${what} does not name ${blockers}`);
    if (named(blockers).length === 0) this.compare(`${what} names`, conflicts.join(" "), named(conflicts).join(" "));
    await home.sh(`git reset -q --hard ${base}; git clean -qfd`);
    return git.isMerged ? "merged" : clean.isMerged ? "in the way" : "conflict";
  }

  async checkForecast(git) {
    const { host, id } = this.session;
    const { status } = await host.api("worktree", { sessionId: id, action: "status" });
    this.compare("the forecast", git.conflicts, status.conflicts && listed(status.conflicts));
  }

  async checkUpdate(git) {
    const { home, session } = this;
    const state = async () => ({ files: filesOf(session.workdir), ...(await askGit(home, session.workdir, { tree: "git rev-parse HEAD^{tree}", status: "git status --porcelain" })) });
    const before = await state();
    const { output } = await this.act("update");
    const what = `update ("${output}")`;
    if (git.isMerged) return this.compare(what, { files: git.files, tree: git.tree, status: "" }, await state());
    this.compare(`${what}, which conflicts`, before, await state());
    this.compare(`${what} names`, git.conflicts, listed(git.conflicts.split(" ").filter((name) => output.includes(name))));

    const left = await this.act("update", { leave_conflicts: true });
    const { unmerged, theirs } = await askGit(home, session.workdir, { unmerged: UNMERGED, theirs: "git rev-parse -q --verify MERGE_HEAD || true" });
    const settled = (files) => Object.fromEntries(Object.entries(files).filter(([name]) => !git.conflicts.split(" ").includes(listed([name]))));
    const found = { unmerged: listed(unmerged.split("\n")), theirs, files: settled(filesOf(session.workdir)) };
    return this.compare(`update with leave_conflicts ("${left.output}")`, { unmerged: git.conflicts, theirs: this.base, files: settled(git.files) }, found);
  }
}

inBothModes(test, "status, update and merge agree with git merge", async (t, mode) => {
  const home = await homeFor(t, mode, { empty: true, worktree: { allow_merge: true } });
  await home.repo(home.main, { files: START });
  const start = await home.sh(`${CONFIGURE_DRIVERS}; git rev-parse HEAD`);
  await home.sh(`git clone -q '${home.main}' scratch; cd scratch; ${CONFIGURE_DRIVERS}`, home.tmp);
  const session = await home.session();
  const [failures, tally] = [[], {}];
  for (let number = 0; number < CASES / MODES.length; number++) {
    const one = new Case(home, session, seeded(`${mode} ${SEED} ${number}`));
    await one.prepare(number, start);
    const git = await one.gitMerge(one.work, one.base);
    await one.checkForecast(git);
    const outcome = await one.checkMerge();
    await one.checkUpdate(git);
    tally[outcome] = (tally[outcome] ?? 0) + 1;
    if (one.wrong.length > 0) failures.push([`Seed ${SEED}, case ${number}: ${one.story.join("; ")}`, ...one.wrong].join("\n"));
    // A sign of life: ava's time limit is for the whole run otherwise.
    t.timeout(300_000);
  }
  t.log(JSON.stringify(tally));
  t.true(failures.length === 0, failures.join("\n\n"));
  t.is(session.host.printed, "");
});
