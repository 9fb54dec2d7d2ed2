// Switches, checkpoints and status, beside git.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { duration, median, race, ratioRow, row, timed, verdict } from "./measure.mjs";
import { newId } from "./workbench.mjs";

/** @typedef {import("./workbench.mjs").Workbench} Workbench */
/** @typedef {import("./trees.mjs").Tree} Tree */

/** @param {Tree} tree */
const roundsFor = (tree) => (tree.files.length > 20_000 ? 3 : tree.files.length > 1000 || tree.id === "large" ? 5 : 15);

/** Each contender starts with the disk at rest. */
const settle = () => execFileSync("sync");

/**
 * Nothing is deleted between rounds: ext4 is slow to make files where it has just freed them.
 * @param {Workbench} bench @param {Tree} tree @param {boolean} hasTargets
 */
export async function switches(bench, tree, hasTargets) {
  const { home } = bench;
  let id = "";
  /** @param {boolean} spare */
  const ours = (spare) => ({
    async before() {
      home.configure({ worktree: { spare } });
      // A first switch also has to fill the project's object store.
      if (!spare && fs.existsSync(`${home.worktrees}/.relay/${tree.id}`)) fs.renameSync(`${home.worktrees}/.relay/${tree.id}`, `${home.root}/${newId()}`);
      if (spare && !(await bench.spareMade(tree.id))) await bench.bound(tree.id);
      await sleep(20);
      await bench.say((id = newId()));
      settle();
    },
    run: () => bench.call(id, "switch_project", { project_id: tree.id }),
    after: () => bench.idle(id).then(() => bench.spareMade(tree.id)),
  });
  /** @param {string[]} settings */
  const git = (...settings) => ({ before: settle, run: () => bench.git(tree.main, ...settings, "worktree", "add", "-q", "-b", newId(), `${home.root}/${newId()}`) });
  const [first, plain, parallel] = await race(roundsFor(tree), [ours(false), git(), git("-c", "checkout.workers=0")]);
  ratioRow(`First switch, ${tree.label}`, first, "`git worktree add`", plain, hasTargets ? 2 : undefined);
  ratioRow("", first, "with `checkout.workers=0`", parallel);
  const [later, again] = await race(roundsFor(tree), [ours(true), git()]);
  const target = tree.files.length > 50_000 ? 50 : tree.files.length > 4000 ? 10 : undefined;
  ratioRow(`Later switch, ${tree.label}`, later, "`git worktree add`", again, hasTargets ? target : undefined);

  const reenter = { before: () => bench.call(id, "leave_project", {}), run: () => bench.call(id, "switch_project", { project_id: tree.id }) };
  const [back] = await race(15, [reenter]);
  row(`Re-entering, ${tree.label}`, duration(back), "", "", "", verdict("under 5 ms", back < 5));
  await bench.idle(id);
  home.configure({ worktree: { spare: false } });
  return id;
}

/** @param {Workbench} bench @param {Tree} tree @param {string} id a session in a worktree of it @param {boolean} hasTargets */
export async function work(bench, tree, id, hasTargets) {
  const workdir = `${bench.home.worktrees}/${tree.id}/${id.replace("_", "")}`;
  const peer = `${bench.home.root}/${newId()}`;
  bench.git(tree.main, "worktree", "add", "-q", "-b", newId(), peer);
  if (fs.existsSync(`${tree.main}/node_modules`)) for (const folder of [workdir, peer]) execFileSync("cp", ["-al", `${tree.main}/node_modules`, folder]);
  await sleep(1100);
  bench.git(peer, "status");
  settle();
  let edits = 0;
  /** @param {string} folder */
  function edit(folder) {
    const names = tree.id === "large" ? ["notes.txt"] : [1, 2, 3].map((part) => tree.files[Math.floor((tree.files.length * part) / 4)]);
    for (const name of names) fs.appendFileSync(`${folder}/${name}`, `// ${edits++}\n`);
    // A model takes at least this long over its answer.
    return sleep(30);
  }
  const snapshot = () => [bench.git(peer, "add", "-A"), bench.git(peer, "write-tree")];
  const [changing, reading, gits] = [0, 1, 2].map(() => /** @type {number[]} */ ([]));
  for (let round = 0; round < 11; round++) {
    let inTool = 0;
    const start = await timed(() => bench.say(id));
    const call = await timed(() => bench.call(id, "bash", { command: "make" }, async () => void (inTool = await timed(() => edit(workdir)))));
    changing.push(start + call - inTool + (await timed(() => bench.idle(id))));
    reading.push(await timed(() => bench.say(id).then(() => bench.idle(id))));
    const first = await timed(snapshot);
    await edit(peer);
    gits.push(first + (await timed(snapshot)));
  }
  ratioRow(`A changing turn's start and end, ${tree.label}`, median(changing), "`git add -A && git write-tree`, twice", median(gits), hasTargets ? 2 : undefined);
  ratioRow(`A reading turn's, ${tree.label}`, median(reading), "the same, once", median(gits) / 2, hasTargets ? 1 : undefined);
  // While the model thinks, the user may save a file, so the next command that can write waits for a scan.
  await bench.say(id);
  const [afterPause, once] = await race(11, [{ before: () => sleep(100), run: () => bench.call(id, "bash", { command: "make" }, () => "") }, { before: () => sleep(100), run: snapshot }]);
  await bench.idle(id);
  ratioRow(`A command's hooks after a pause, ${tree.label}`, afterPause, "the same, once", once, hasTargets ? 2 : undefined);

  for (const folder of [workdir, peer]) bench.git(folder, "commit", "-qam", "work", "--allow-empty");
  bench.git(tree.main, "commit", "-qm", "the base moves on", "--allow-empty");
  await Promise.all([workdir, peer].map(edit));
  const base = bench.git(tree.main, "branch", "--show-current").trim();
  const questions = [["status", "--porcelain", "--branch"], ["rev-list", "--left-right", "--count", `${base}...HEAD`], ["diff", "--numstat", "--merge-base", base], ["branch", "-r", "--contains", "HEAD"], ["merge-tree", "--write-tree", base, "HEAD"]];
  // git's commands here do not look at other worktrees, so none is left for us to look at.
  for (const other of fs.readdirSync(`${workdir}/..`).filter((name) => !workdir.endsWith(name))) {
    for (const folder of [`${workdir}/../${other}`, `${bench.home.worktrees}/.relay/${tree.id}/worktrees/${other}`]) {
      if (fs.existsSync(folder)) fs.renameSync(folder, `${bench.home.root}/${newId()}`);
    }
  }
  await bench.say(id);
  const [status, commands] = await race(11, [{ run: () => bench.call(id, "worktree", { action: "status" }) }, { run: () => questions.map((args) => bench.git(peer, ...args)) }]);
  ratioRow(`\`worktree status\`, ${tree.label}`, status, "five git commands", commands, hasTargets ? 2 : undefined);
  await bench.idle(id);
}
