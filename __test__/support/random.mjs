// Random choices that are the same on every run.

import { createHash } from "node:crypto";

export function seeded(seed) {
  let drawn = 0;
  const below = (limit) => createHash("md5").update(`${seed} ${drawn++}`).digest().readUInt32LE() % limit;
  return { below, pick: (choices) => choices[below(choices.length)] };
}
