// The steps that the plugin carries out, each with what it promises. Any of them may meet a fault.

import { differences } from "../support/checkouts.mjs";
import { marksIn } from "./view.mjs";
import { demand, demandKept, demandSame } from "./world.mjs";

const isSame = (one, other) => differences(one, other).length === 0;
const unclean = async ({ home }, folder) => (await home.sh("GIT_OPTIONAL_LOCKS=0 git status --porcelain=v2 --no-renames -uall", folder)).split("\n").filter(Boolean);
const holds = ({ home }, command, folder) => home.sh(command, folder).then(() => true, () => false);

/**
 * Runs a `worktree` action and, after a fault, starts the next turn. Returns the worktree's views and `hasFailed`,
 * which is false after a kill, since that may end either way.
 */
async function act(world, args) {
  await world.ensureTurn();
  const { value, struck, isKilled } = await world.risk(args.action, () => world.call("worktree", args));
  const hasFailed = !isKilled && value.status !== "ran";
  if (isKilled) await world.startTurn();
  const [before, after] = await world.look();
  if (hasFailed) {
    demandSame(before.state, after.state, `${args.action} failed, but changed the worktree`);
    await world.demandMainUnchanged();
  }
  if (struck) {
    world.here.undoTarget = undefined;
    await world.endTurn();
    await world.ensureTurn();
    await world.demandSound();
  }
  return { before, after, hasFailed, struck, isChanged: !isSame(before.state, after.state) };
}

const report = (args) => async (world) => {
  const { before, after, hasFailed, struck } = await act(world, args);
  demand(!hasFailed || struck || args.paths, `${args.action} failed`);
  demandSame(before.state, after.state, `${args.action} changed the worktree`);
};

const update = (more) => async (world) => {
  await world.ensureTurn();
  const { here } = world;
  const uncleanBefore = await unclean(world, here.folder);
  const { before, after, isChanged } = await act(world, { action: "update", ...more });
  demandKept(before.held, (mark) => after.held.has(mark), "update lost");
  if (!isChanged) return;
  world.count("updated");
  here.blur(world.turn);
  const { commit, merging, files } = after.state;
  demand(merging ? more && commit === before.state.commit : commit !== before.state.commit, "update changed files, but neither committed nor left a merge to finish");
  demand(await holds(world, `git merge-base --is-ancestor ${before.state.commit} HEAD`, here.folder), "update dropped commits");
  if (more) return;
  const uncleanAfter = await unclean(world, here.folder);
  demand(uncleanAfter.length <= uncleanBefore.length, `update is half done:\n${uncleanAfter.join("\n")}`);
  const hasMarkers = (inFiles) => Object.values(inFiles).some((text) => text.includes("<<<<<<<"));
  demand(!hasMarkers(files) || hasMarkers(before.state.files) || (await holds(world, "git grep -q '<<<<<<<' HEAD", here.folder)), "update left markers unasked");
};

async function merge(world) {
  const { home, main: old } = world;
  const uncleanBefore = await unclean(world, home.main);
  const { before, after } = await act(world, { action: "merge" });
  demandSame(before.state, after.state, "merge changed the worktree");
  const main = await world.mainViewer.look();
  if (main.state.commit === old.state.commit) return;
  world.count("merged");
  world.main = main;
  for (const worktree of world.worktrees) worktree.blur(world.turn);
  for (const commit of [old.state.commit, after.state.commit]) demand(await holds(world, `git merge-base --is-ancestor ${commit} HEAD`), `the merge lacks ${commit}`);
  demandSame(uncleanBefore.join("\n"), (await unclean(world, home.main)).join("\n"), "merge changed what is uncommitted in the main copy");
  const touched = (await home.sh(`git diff --name-only --no-renames ${old.state.commit} HEAD`)).split("\n");
  const rest = ({ files, head, config, hooks, merging }) => ({ head, config, hooks, merging, files: Object.fromEntries(Object.entries(files).filter(([name]) => !touched.includes(name))) });
  demandSame(rest(old.state), rest(main.state), "merge changed more than its files");
  const committed = marksIn(await home.sh("git log -p -m --format="));
  demandKept(old.held, (mark) => main.held.has(mark) || committed.includes(mark), "merge lost");
  await world.demandSound();
}

/** Undo or redo, which must leave the user's saves in their files, and the user's commits where they are. */
async function reverse(world, action) {
  await world.ensureTurn();
  const { here } = world;
  const saves = new Map(here.saves);
  const usersCommits = await world.home.sh("git log --format=%H --grep='^by the user' -1", here.folder);
  const outcome = await act(world, { action });
  const { before, after, isChanged } = outcome;
  demandKept(saves.keys(), (mark) => marksIn(after.state.files[saves.get(mark).name]).includes(mark), `${action} took the user's saves`);
  if (isChanged && usersCommits) demand(await world.home.sh(`git for-each-ref --contains ${usersCommits} refs/heads`, here.folder), `${action} dropped the user's commit`);
  if (isChanged) world.count(action === "undo" ? "undone" : "redone");
  // Without a change to see, it may still have used up a checkpoint.
  if (!isChanged && !outcome.hasFailed && action === "undo") here.undone = [];
  if (isChanged && action === "undo") here.undone.push(before.state);
  return outcome;
}

async function undo(world) {
  const { here } = world;
  const [target, was] = [here.undoTarget?.state, here.view.state];
  const { after, isChanged, hasFailed, struck } = await reverse(world, "undo");
  demand(!hasFailed || struck, "undo failed");
  if (target && !isSame(target.files, was.files) && (isChanged || !struck)) {
    world.count("exact undos");
    demandSame(target, after.state, "undo did not restore the state before the turn");
  }
  here.undoTarget = { turn: world.turn };
  // What an undo took is lost unless redo brings it back, and only a redo shows that an undo which met a fault was whole.
  if (isChanged && (struck || world.below(2) === 0)) await redo(world);
}

async function redo(world) {
  const { here } = world;
  const { after, isChanged, hasFailed, struck } = await reverse(world, "redo");
  demand(!hasFailed || struck, "redo failed");
  here.undoTarget = { turn: world.turn };
  if (here.undone.length === 0 || (struck && !isChanged)) return;
  demandSame(here.undone.pop(), after.state, "redo did not bring everything back");
}

async function cleanUp(world) {
  await world.endTurn();
  const other = await world.session.host.session();
  await world.risk("cleanup", async () => world.note(`  cleanup: ${JSON.stringify((await other.call("cleanup_worktrees")).output)}`));
  await other.idle().catch(() => {});
  for (const worktree of world.worktrees) Object.assign(worktree, { mayBeRemoved: true, isForfeit: worktree.isDiscarded });
}

/** A call that takes the session out of its worktree, sometimes a cleanup, and a switch to either worktree. */
const goAway = (kind, call) => async (world) => {
  await world.ensureTurn();
  const { struck } = await world.risk(kind, () => call(world));
  if (struck) await world.endTurn();
  if (kind !== "switch" && world.below(3) === 0) await cleanUp(world);
  await world.enter(world.pick(world.worktrees));
  if (struck) await world.demandSound();
};

export const ACTIONS = {
  status: report({ action: "status" }),
  diff: report({ action: "diff", paths: ["."] }),
  checkpoints: report({ action: "checkpoints" }),
  update: update(),
  updateLeavingConflicts: update({ leave_conflicts: true }),
  merge,
  undo,
  redo,
  switch: goAway("switch", (world) => world.call("switch_project", { project_id: "app", worktree: world.pick(world.worktrees).name })),
  leave: goAway("leave", (world) => world.call("leave_project")),
  discard: goAway("discard", (world) => {
    world.here.isDiscarded = true;
    return world.call("worktree", { action: "discard" });
  }),
  async cleanup(world) {
    await cleanUp(world);
    await world.enter(world.here);
    await world.demandSound();
  },
  async endTurn(world) {
    const { struck } = await world.risk("end", () => world.endTurn());
    world.isInTurn = false;
    await world.demandUnchanged("the end of a turn");
    if (struck) world.here.undoTarget = undefined;
  },
  async newTurn(world) {
    await world.endTurn();
    const { struck } = await world.risk("start", () => world.startTurn());
    await world.demandUnchanged("the start of a turn");
    if (struck) await world.endTurn();
  },
  async kill(world) {
    world.count("kills between calls");
    await world.restart();
  },
};
