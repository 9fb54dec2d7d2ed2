// The steps in which the agent, the user and a colleague work on files and with git.
// What such a step removes is removed knowingly, except for a save of the user's that the agent has not read.

import fs from "node:fs";
import { put, read } from "../support/home.mjs";
import { PRUNE } from "../support/worktrees.mjs";
import { DEPENDENCY, isIgnored, marksIn } from "./view.mjs";
import { demand, demandKept, demandSame, NAMES } from "./world.mjs";

function withLine(world, text = "", mark) {
  const lines = text.split("\n");
  return lines.toSpliced(world.below(lines.length), 0, mark).join("\n");
}

function someFile(world) {
  const present = NAMES.filter((name) => name in world.here.view.state.files);
  return world.pick(present.length > 0 ? present : NAMES);
}

function countAsRead(world, name) {
  for (const save of world.here.saves.values()) if (save.name === name) save.isRead = true;
}

async function readFile(world, name) {
  await world.call("read", { filePath: name });
  countAsRead(world, name);
}

/** A step of the agent's in the worktree. `act` returns the result of its last call. */
const byAgent = (act) => async (world) => {
  await world.ensureTurn();
  const { here, turn } = world;
  if (here.undoTarget?.turn !== turn) here.undoTarget = { turn, state: here.view.state };
  here.undone = [];
  const result = await act(world);
  const unread = [...here.saves].filter(([, save]) => !save.isRead).map(([mark]) => mark);
  const [before, after] = await world.look();
  demandKept(unread, (mark) => after.held.has(mark), "the agent wiped saves that it had not read");
  if (result?.status === "refused") {
    world.count("refused");
    demandSame(before.state, after.state, "a refused call changed the worktree");
  }
};

const command = (make) => byAgent((world) => world.call("bash", { command: make(world) }));

/** Has a file read first, but not always. */
const onFile = (choose, act) =>
  byAgent(async (world) => {
    const name = choose(world);
    if (world.below(4) > 0) await readFile(world, name);
    return act(world, name, read(`${world.here.folder}/${name}`));
  });

function acknowledged(world, result, name, mark) {
  if (result?.status === "ran") demand(marksIn(read(`${world.here.folder}/${name}`)).includes(mark), `${name} lacks ${mark}`);
  return result;
}

const anyName = (world) => world.pick(NAMES);
const ONLY_OWN_COMMIT = "git log -1 --format=%s | grep -q '^by the agent'";

export const AGENT = {
  write: onFile(anyName, async (world, filePath) => {
    const mark = world.mark("agent");
    const { value, struck } = await world.risk("write", () => world.call("write", { filePath, content: `${mark}\n` }));
    if (struck) world.here.blur(world.turn);
    return acknowledged(world, value, filePath, mark);
  }),
  edit: onFile(someFile, async (world, filePath, text = "") => {
    const [mark, oldString] = [world.mark("agent"), `${world.pick(text.trim().split("\n"))}\n`];
    const result = await world.call("edit", { filePath, oldString, newString: `${oldString}${mark}\n` });
    if (result.status === "ran") countAsRead(world, filePath);
    return acknowledged(world, result, filePath, mark);
  }),
  overwrite: onFile(someFile, (world, name) => world.call("bash", { command: world.pick([`echo ${world.mark("agent")} > ${name}`, `sed -i '1,6d' ${name}`]) })),
  append: command((world) => `mkdir -p src/deep lib notes; echo ${world.mark("agent")} >> ${anyName(world)}`),
  script: command((world) => `echo 'echo ${world.mark("agent")} >> ${someFile(world)}' | sh`),
  delete: byAgent(async (world) => {
    const name = someFile(world);
    await readFile(world, name);
    return world.call("bash", { command: `rm -f ${name}` });
  }),
  rename: command((world) => `mkdir -p src/deep lib notes; mv -n ${someFile(world)} ${anyName(world)}`),
  chmod: command((world) => `chmod ${world.pick(["+x", "-x"])} ${someFile(world)}`),
  stage: command((world) => `git add -A -- ${world.pick([".", someFile(world)])}`),
  commit: command((world) => `git add -A; git commit -qm 'by the agent, at step ${world.step}'`),
  commitStaged: command((world) => `git commit -qm 'by the agent, at step ${world.step}'`),
  branch: command(({ here: { name, view } }) => (view.state.head.includes("side-") ? `git switch -q opencode/${name}` : `git switch -q ${view.state.side ? "" : "-c"} side-${name}`)),
  revert: command(() => `${ONLY_OWN_COMMIT} && git revert --no-edit HEAD`),
  // A shared stash is the main copy's too.
  stash: command((world) => (world.mode === "private" ? world.pick(["git stash -q", "git stash -qu", "git stash pop -q"]) : "git status --short")),
  wipe: command((world) => world.pick(["git checkout -q .", "git reset -q --hard", "git clean -qfd"])),
  tidy: byAgent(async (world) => {
    for (const name of NAMES) if (name in world.here.view.state.files) await readFile(world, name);
    return world.call("bash", { command: `rm -rf .env notes node_modules; git add -A; git commit -qm 'by the agent, at step ${world.step}'` });
  }),
  patchDependency: onFile(() => DEPENDENCY, (world, filePath) => world.call("write", { filePath, content: `${world.mark("agent")}\n` })),
  async push(world) {
    await command(() => "git push -q origin HEAD")(world);
    world.here.blur(world.turn);
  },
};

/** A step of the user's in the worktree, between turns or during one. */
const inWorktree = (act) => async (world) => {
  await world.as("user", () => act(world, world.here));
  await world.look();
  world.here.blur(world.turn);
};

/** A command that may well fail, as on a conflict. */
async function attempt(world, command, folder) {
  world.note(`  ${command}`);
  await world.home.sh(`set +e; ${command}; true`, folder);
}

/** A step of the user's in the main copy. */
const inMain = (act) => async (world) => {
  await act(world);
  world.main = await world.mainViewer.look();
};

function editIn(world, folder, author) {
  const [name, mark] = [world.pick(NAMES.filter((name) => author !== "colleague" || !isIgnored(name))), world.mark(author)];
  world.note(`  ${mark} in ${name}`);
  put(folder, { [name]: withLine(world, read(`${folder}/${name}`), mark) });
  return { name, mark };
}

/** One that changes which of the agent's commits are merged, and so what undo leaves. */
const landing = (make) =>
  inMain(async (world) => {
    await attempt(world, make(`opencode/${world.here.name}`));
    for (const worktree of world.worktrees) worktree.blur(world.turn);
  });

export const USER = {
  save: inWorktree((world, here) => {
    const { name, mark } = editIn(world, here.folder, "user");
    here.saves.set(mark, { name, isRead: false });
  }),
  deleteFile: inWorktree((world, here) => {
    const name = someFile(world);
    world.note(`  ${name}`);
    fs.rmSync(`${here.folder}/${name}`, { force: true });
  }),
  commitInWorktree: inWorktree((world, here) => attempt(world, `git add -A; git commit -qm 'by the user, at step ${world.step}'`, here.folder)),
  editMain: inMain((world) => editIn(world, world.home.main, "main")),
  stageInMain: inMain((world) => attempt(world, `git add ${editIn(world, world.home.main, "main").name}`)),
  commitInMain: inMain((world) => attempt(world, `git add -A; git commit -qm 'in the main copy, at step ${world.step}'`)),
  squash: landing((branch) => `git add -A; git commit -qm before; git merge -q --squash ${branch} && git commit -qm squashed || git reset -q --hard`),
  mergeByHand: landing((branch) => `git merge -q --no-edit ${branch} || git merge --abort`),
  rewind: landing(() => "git merge-base --is-ancestor HEAD origin/main || git reset -q --keep HEAD~"),
  sync: inMain((world) => attempt(world, "git add -A; git commit -qm before; git pull -q --no-rebase --no-edit -X ours || git merge --abort; git push -q")),
  async gc(world) {
    await world.home.sh(PRUNE);
    await world.demandUnchanged("git gc in the main copy");
    await world.demandSound();
  },
  async colleague(world) {
    const clone = `${world.home.tmp}/colleague`;
    await world.home.sh("git pull -q --ff-only", clone);
    editIn(world, clone, "colleague");
    await world.home.sh("git add -A; git commit -qm 'by a colleague'; git push -q", clone);
  },
};
