// Writes the fixture of upgrade.test.mjs, by working with a build of 4487b99:
//   node __test__/support/make-old-state.mjs PATH_OF_THE_BUILT_PACKAGE

import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Home, put } from "./home.mjs";
import { pack } from "./old-state.mjs";
import { commit, turn } from "./worktrees.mjs";

if (!process.argv[2]) throw new Error("give the path of a built package");
const entry = path.resolve(process.argv[2], "plugin/server.js");
const FILES = { "a.txt": "alpha\n", "b.txt": "beta\n", ".gitignore": ".env\nnode_modules/\n" };
const NO_SAMPLE_HOOKS = "--template=";

/** Two commits, and a staged, an unstaged, an untracked and an ignored change. */
const work = (name) => `${commit(`${name}-1`)}; ${commit(`${name}-2`)}
  echo staged >> a.txt; git add a.txt; echo unstaged >> b.txt; echo ${name} > draft.txt; echo KEY=${name} > .env`;
const STASH = "echo stashed >> a.txt; git stash -q";

const home = new Home();
const sessions = {};

async function start(host, role, project_id = "app") {
  const session = await host.session();
  sessions[role] = session.id;
  await session.switch({ project_id, worktree: role });
  await session.idle();
  return session;
}

async function putAway(host) {
  await turn(await start(host, "shelved"), `${work("shelved")}; mkdir node_modules; echo dependency > node_modules/index.js`);
  home.configure({ worktree: { stale_days: 0 } });
  const other = await host.session();
  await other.must("cleanup_worktrees");
  await other.idle();
  home.configure({});
}

async function register(host) {
  const session = await host.session();
  for (const [id, move] of [["moved", true], ["in-place", false]]) {
    const dir = await home.repo(`${home.dir}/code/${id}`, { files: { "name.txt": `${id}\n` }, init: NO_SAMPLE_HOOKS });
    await session.must("register_project", { dir, name: `The ${id} project`, move });
  }
  sessions.registrar = session.id;
  await session.idle();
}

async function checkpoints(host) {
  const session = await start(host, "turns");
  const commands = { first: "echo first >> a.txt", second: "echo second > new.txt; rm b.txt", third: "echo third >> a.txt; chmod +x new.txt" };
  for (const [name, command] of Object.entries(commands)) {
    await session.say(`The ${name} request`);
    await turn(session, command);
  }
  await session.must("worktree", { action: "undo" });
  await session.idle();
}

async function unreadChange(host) {
  const session = await start(host, "unread");
  await session.must("read", { filePath: "a.txt" });
  await session.must("read", { filePath: "b.txt" });
  await session.idle();
  await sleep(100);
  put(session.workdir, { "a.txt": "alpha\nthe user's line\n" });
  // The refusal puts the change in the ledger.
  await session.call("write", { filePath: "a.txt", content: "refused\n" });
  await session.idle();
}

async function discarded(host) {
  const session = await start(host, "discarded");
  await turn(session, work("discarded"));
  await session.must("worktree", { action: "discard" });
  await session.idle();
}

async function mail(host) {
  const [sender, recipient] = [await host.session(), await home.session({ entry })];
  await sender.must("agent_comm", { action: "identify", name: "sender" });
  await recipient.must("agent_comm", { action: "identify", name: "recipient" });
  await recipient.idle();
  await recipient.host.stop();
  for (const message of ["the first letter", "the second letter"]) await sender.must("agent_comm", { action: "send", surface: "recipient", message });
  await sender.idle();
  Object.assign(sessions, { sender: sender.id, recipient: recipient.id });
}

async function killedTurn() {
  const session = await start(await home.start({ entry }), "killed");
  await session.say("The killed request");
  await session.run("echo killed >> a.txt; rm b.txt");
  await session.must("write", { filePath: "new.txt", content: "killed\n" });
  await session.host.kill();
}

try {
  await home.repo(home.main, { files: FILES, init: NO_SAMPLE_HOOKS });
  await home.sh("mkdir .git/hooks");
  const host = await home.start({ entry });
  await putAway(host);
  await turn(await start(host, "private"), `${STASH}; ${work("private")}`);
  home.configure({ worktree: { git_dir: "shared" } });
  const shared = await start(host, "shared");
  // By the user, since this stash is the main copy's too.
  await home.sh(STASH, shared.workdir);
  await sleep(100);
  await shared.must("read", { filePath: "a.txt" });
  await turn(shared, work("shared"));
  home.configure({});
  for (const step of [register, checkpoints, unreadChange, discarded, mail, killedTurn]) await step(host);
  await host.stop();
  await pack(home, sessions);
} finally {
  await home.remove();
}
