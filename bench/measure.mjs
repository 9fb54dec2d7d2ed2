// Times things side by side, and prints the rows.

import fs from "node:fs";

/** @typedef {{run: () => unknown, before?: () => unknown, after?: () => unknown, batch?: number}} Contender */

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** @param {number} ms */
export const duration = (ms) => (ms < 1 ? `${(ms * 1000).toFixed(0)} µs` : ms < 1000 ? `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(2)} s`);

/** In megabytes. Linux carries `maxRSS` over from a larger parent, and this figure not. */
export const peakMemory = () =>
  (process.platform === "linux" ? Number(/VmHWM:\s*(\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"))?.[1]) : process.resourceUsage().maxRSS) / 1000;

/** @param {() => unknown} work Milliseconds. */
export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/**
 * Runs the contenders in turn, each round starting with another, and gives each one's times in milliseconds.
 * @param {number} rounds
 * @param {Contender[]} contenders `batch` says how many operations one `run` does
 */
export async function samples(rounds, contenders) {
  /** @type {number[][]} */
  const times = contenders.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let step = 0; step < contenders.length; step++) {
      const index = (round + step) % contenders.length;
      const { before, run, after, batch = 1 } = contenders[index];
      await before?.();
      times[index].push((await timed(run)) / batch);
      await after?.();
    }
  }
  return times;
}

/** Each contender's median. @param {number} rounds @param {Contender[]} contenders */
export const race = async (rounds, contenders) => (await samples(rounds, contenders)).map(median);

/** @param {string[]} cells */
export const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);

/** @param {string} title @param {string[]} columns */
export function table(title, ...columns) {
  console.log(`\n## ${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
}

/** @param {string} what @param {number} ours @param {string} peer @param {number} theirs @param {number} [target] */
export function ratioRow(what, ours, peer, theirs, target) {
  const ratio = theirs / ours;
  row(what, duration(ours), peer, duration(theirs), `${ratio.toFixed(1)}x`, verdict(target && `${target}x`, ratio >= (target ?? 0)));
}

/** @param {string | 0 | undefined} target @param {boolean} isMet */
export const verdict = (target, isMet) => (target ? `${target}, ${isMet ? "met" : "**missed**"}` : "");
