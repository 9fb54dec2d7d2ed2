// Packs a test's HOME into a fixture that has no paths of this machine, and unpacks it into another.

import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { packageRoot } from "./programs.mjs";

const FIXTURE = `${packageRoot}/__test__/fixtures/state-4487b99.tar.gz`;
const PLACEHOLDER = "@ROOT@";
/** Made anew by each process, and bound to the place of the package. */
const PASSING = ["shell", "tickets", "logs", "locks"];

function replaceBelow(folder, from, to) {
  for (const name of fs.readdirSync(folder, { recursive: true })) {
    const file = `${folder}/${name}`;
    const text = fs.lstatSync(file).isFile() ? fs.readFileSync(file, "latin1") : "";
    if (!text.includes(from)) continue;
    if (text.includes("\0")) throw new Error(`${name} is binary, so a path in it cannot change its length`);
    fs.writeFileSync(file, text.replaceAll(from, to), "latin1");
  }
}

/** `sessions` is {role: id}. It needs GNU tar, and spoils the HOME. */
export async function pack(home, sessions) {
  for (const name of PASSING) fs.rmSync(`${home.state}/${name}`, { recursive: true, force: true });
  fs.writeFileSync(`${home.root}/roles.json`, JSON.stringify(sessions));
  replaceBelow(home.root, home.root, PLACEHOLDER);
  await home.sh(`tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -cf - * | gzip -9n > '${FIXTURE}'`, home.root);
}

/** Returns {role: id}. */
export async function unpack(home) {
  const began = Date.now() - 1000;
  await home.sh(`tar --no-same-owner -xpmzf '${FIXTURE}'`, home.root);
  replaceBelow(home.root, PLACEHOLDER, home.root);
  // File times lag the clock.
  await sleep(20);
  redateKilledTurn(`${home.worktrees}/.relay/app/worktrees/killed/checkpoints`, began, Date.now());
  return JSON.parse(fs.readFileSync(`${home.root}/roles.json`, "utf8"));
}

/** Files are the turn's if they changed during its calls, and unpacking has changed them all just now. */
function redateKilledTurn(folder, began, ended) {
  const time = (ms) => ({ secs_since_epoch: Math.floor(ms / 1000), nanos_since_epoch: (ms % 1000) * 1e6 });
  const redate = (line) => {
    const [[kind, [, , ...rest]]] = Object.entries(JSON.parse(line));
    return JSON.stringify({ [kind]: [time(began), time(ended), ...rest] });
  };
  const rewrite = (name, change) => fs.writeFileSync(`${folder}/${name}`, change(fs.readFileSync(`${folder}/${name}`, "utf8")));
  rewrite("deeds.jsonl", (text) => text.replace(/.+/g, redate));
  rewrite("turn", (text) => text.replace(/("began": ?)\d+/, `$1${began}000000`));
  fs.utimesSync(`${folder}/turn`, ended / 1000, ended / 1000);
}
