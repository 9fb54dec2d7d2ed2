// npm run bench -- [--only PART,…] [--tree REPOSITORY]…
// The parts are trees, hooks, shapes, limits, scale, output, references and messages. docs/performance.md has the method.

import os from "node:os";
import { parseArgs } from "node:util";
import { packageRoot } from "../__test__/support/programs.mjs";
import * as hooks from "./hooks.mjs";
import limits from "./limits.mjs";
import { table } from "./measure.mjs";
import references from "./references.mjs";
import scale from "./scale.mjs";
import { cloneOf, fromDependencies, oddShapes } from "./trees.mjs";
import { Workbench } from "./workbench.mjs";
import { switches, work } from "./worktrees.mjs";

const { values } = parseArgs({ options: { only: { type: "string" }, tree: { type: "string", multiple: true } } });
const isWanted = (/** @type {string} */ part) => values.only?.split(",").includes(part) ?? true;
const COLUMNS = ["What", "opencode-relay", "Peer", "Its time", "Ratio", "Target"];

if (isWanted("hooks")) hooks.installPeers();
const bench = await new Workbench().start();
try {
  console.log(`${os.cpus()[0].model}, ${os.availableParallelism()} cores, ${os.type()} ${os.release()}, Node ${process.version}, ${bench.git("/", "--version").trim()}`);
  const own = cloneOf(bench, packageRoot, "small");
  if (isWanted("hooks")) {
    table("Hooks and start-up", ...COLUMNS);
    const session = await bench.bound(own.id);
    await hooks.perRequest(bench, session);
    await hooks.launcher(bench, session);
    hooks.loading(bench);
    await hooks.wholeRun(bench, own.id);
  }
  if (isWanted("trees")) {
    table("Worktrees", ...COLUMNS);
    const others = values.tree?.map((folder, index) => () => cloneOf(bench, folder, `tree${index}`)) ?? [() => fromDependencies(bench)];
    for (const make of [() => own, ...others]) {
      const tree = make();
      const id = await switches(bench, tree, true);
      await hooks.editCheck(bench, id, tree);
      await work(bench, tree, id, true);
    }
  }
  if (isWanted("shapes")) {
    table("Other shapes", ...COLUMNS);
    for (const make of oddShapes(bench)) {
      const tree = make();
      await work(bench, tree, await switches(bench, tree, false), false);
    }
  }
  if (isWanted("limits")) limits();
  if (isWanted("scale")) await scale(bench);
  if (isWanted("references")) await references();
  for (const [part, title] of [["output", "Shell output"], ["messages", "Messages"]].filter(([part]) => isWanted(part))) {
    console.log(`\n## ${title}\n`);
    await (await import(`./${part}.mjs`)).default();
  }
} finally {
  await bench.stop();
}
