// The agent, the user and a colleague work at random, among every action, cleanup, failing writes and kills.
// Nothing acknowledged may be lost, and the main copy changes only as documented.
// RELAY_MODEL_STEPS sizes the run. It comes in rounds, each with a HOME of its own and the next seed after RELAY_MODEL_SEED.

import test from "ava";
import { ACTIONS } from "./model/actions.mjs";
import { STORIES } from "./model/stories.mjs";
import { AGENT, USER } from "./model/work.mjs";
import { demand, World } from "./model/world.mjs";
import { needsFaults } from "./support/faults.mjs";
import { Home } from "./support/home.mjs";
import { inBothModes, MODES } from "./support/worktrees.mjs";

const STEPS = Number(process.env.RELAY_MODEL_STEPS ?? 600);
const SEED = Number(process.env.RELAY_MODEL_SEED ?? 1);
const ROUND = 200;
const MOST_FAILURES = 5;

const ALL = { ...AGENT, ...USER, ...ACTIONS };
/** The others have 1. */
const WEIGHTS = { write: 3, edit: 5, append: 2, commit: 4, stash: 2, wipe: 2, tidy: 2, save: 5, commitInMain: 2, colleague: 2, update: 4, updateLeavingConflicts: 2, merge: 3, undo: 5, redo: 2, cleanup: 2, endTurn: 6, newTurn: 4 };
const DECK = Object.keys(ALL).flatMap((name) => Array(WEIGHTS[name] ?? 1).fill(name));

async function play(world, steps) {
  let planned = [];
  for (world.step = 1; world.step <= steps; world.step++) {
    if (planned.length === 0) planned = world.below(7) === 0 ? world.pick(STORIES)(world) : [world.pick(DECK)];
    const name = planned.shift();
    world.note(`${world.step}. ${name}, in ${world.here.name}, ${world.isInTurn ? "during" : "after"} turn ${world.turn}`);
    world.count("steps");
    await ALL[name](world);
    await world.demandMainUnchanged();
  }
  for (const worktree of world.worktrees) {
    await world.enter(worktree);
    await world.demandSound();
  }
  const printed = world.home.hosts.map((host) => host.printed).join("");
  demand(printed === "", `the host printed: ${printed}`);
}

/** Returns what went wrong, if anything did. */
async function round(settings, steps) {
  const home = new Home();
  let world;
  try {
    world = await World.in(home, settings);
    await play(world, steps);
    return undefined;
  } catch (error) {
    const replay = `RELAY_MODEL_SEED=${settings.seed} RELAY_MODEL_STEPS=${ROUND * MODES.length} npx ava __test__/model.test.mjs -m '*(${settings.mode})'`;
    return [`Seed ${settings.seed}: ${error.message}`, `Replay: ${replay}`, ...(world?.log.slice(-50) ?? [error.stack])].join("\n");
  } finally {
    await home.remove();
  }
}

inBothModes(needsFaults(test), "nothing acknowledged is lost, and the main copy changes only as documented", async (t, mode) => {
  const [tally, failures] = [{}, []];
  for (let left = STEPS / MODES.length, seed = SEED; left > 0 && failures.length < MOST_FAILURES; left -= ROUND, seed++) {
    // A sign of life: ava's time limit is for the whole run otherwise.
    t.timeout(300_000);
    const failure = await round({ mode, seed, tally }, Math.min(left, ROUND));
    if (failure) failures.push(failure);
  }
  t.log(JSON.stringify(tally));
  t.true(failures.length === 0, failures.join("\n\n"));
});
