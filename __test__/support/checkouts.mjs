// What a checkout holds, looked at without the plugin and without changing it.

import fs from "node:fs";
import path from "node:path";
import { read, tree } from "./home.mjs";

/** Like `tree`, but without folders, which git does not keep. */
export const filesOf = (folder) => Object.fromEntries(Object.entries(tree(folder)).filter(([, entry]) => !/^4\d{4} /.test(entry)));

/** The checkout's own git directory, and the one that has its refs. */
export function gitDirsOf(folder) {
  const dotGit = `${folder}/.git`;
  const own = fs.statSync(dotGit).isFile() ? path.resolve(folder, read(dotGit).replace("gitdir:", "").trim()) : dotGit;
  return { own, common: path.resolve(own, read(`${own}/commondir`)?.trim() ?? ".") };
}

/** Runs {name: command} in one shell, and returns {name: output}. */
export async function askGit(home, folder, commands) {
  const output = await home.sh(`export GIT_OPTIONAL_LOCKS=0; ${Object.values(commands).join("; printf '\\1'; ")}`, folder);
  const answers = output.split("\x01");
  return Object.fromEntries(Object.keys(commands).map((name, index) => [name, answers[index].trim()]));
}

/** The lock files, which would stop the next git command, and the plugin's own files in a main copy. */
export function leftovers(folder) {
  const { own, common } = gitDirsOf(folder);
  const names = [...fs.readdirSync(own), ...fs.readdirSync(`${common}/refs/heads`, { recursive: true })];
  return names.filter((name) => (name.startsWith("relay-") ? own === `${folder}/.git` : name.endsWith(".lock")));
}

/** A line for each value in which two states differ. */
export function differences(wanted, found, prefix = "") {
  if (typeof wanted === "object" && typeof found === "object") {
    return Object.keys({ ...wanted, ...found }).flatMap((key) => differences(wanted[key], found[key], `${prefix} ${key}`));
  }
  if (wanted === found) return [];
  const only = (text, other) => (text === undefined ? "nothing" : JSON.stringify(text.split("\n").filter((line) => !other?.split("\n").includes(line)).join("\n")));
  return [`${prefix}: ${only(found, wanted)} in place of ${only(wanted, found)}`];
}
