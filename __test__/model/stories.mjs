// Runs of steps that are common in real work, but that chance would seldom put in a row.

const WORK = ["write", "edit", "edit", "append", "script", "delete", "rename", "chmod", "stage", "commit", "commit", "branch", "revert", "stash", "wipe"];
const some = (world, names, most) => Array.from({ length: world.below(most + 1) }, () => world.pick(names));

export const STORIES = [
  (world) => ["newTurn", "edit", ...some(world, WORK, 4), world.pick(["endTurn", "newTurn", "kill", "status"]), ...some(world, ["gc", "colleague"], 1), "undo"],
  (world) => ["edit", "commit", ...some(world, ["commitInMain", "editMain"], 2), "merge"],
  (world) => ["edit", ...some(world, ["commit", "stage", "save"], 2), "editMain", "commitInMain", world.pick(["update", "updateLeavingConflicts"])],
  (world) => ["edit", "tidy", "endTurn", world.pick(["squash", "mergeByHand"]), ...some(world, ["revert", "commitInMain", "rewind", "gc"], 2), "cleanup"],
  (world) => ["save", ...some(world, ["endTurn", "stage"], 1), world.pick(["wipe", "overwrite", "write"])],
];
