// Random pairs of histories to merge.

import fs from "node:fs";
import { put } from "./home.mjs";

const ATTRIBUTES = "*.union merge=union\n*.whole merge=binary\n*.theirs merge=theirs\n*.joined merge=joined\n";
const NAMES = ["a.txt", "b.txt", "run", "lib/one.txt", "lib/two.txt", "lib/three.txt", "docs/only.txt", "list.union", "lock.whole", "version.theirs", "news.joined", "image.bin"];
const FIXED = { ".gitattributes": ATTRIBUTES, "tools/join": '#!/bin/sh\nsort -u "$1" "$2" -o "$1"\n' };

/** One driver is a command line, the other a tracked script. */
export const CONFIGURE_DRIVERS = "git config merge.theirs.driver 'cp %B %A'; git config merge.joined.driver './tools/join %A %B'";

const linesOf = (name) => Array.from({ length: 9 }, (_, n) => `${name} has line ${n}${name.endsWith(".bin") ? "\0" : ""}\n`).join("");
export const START = { ...FIXED, ...Object.fromEntries(NAMES.map((name) => [name, linesOf(name)])) };

const isFile = (file) => fs.existsSync(file) && fs.statSync(file).isFile();
const isFolder = (file) => fs.existsSync(file) && fs.statSync(file).isDirectory();

/** Whether a file can be written there without replacing a folder, or a file on the way. */
export const isFreeFor = (folder, name) => !isFolder(`${folder}/${name}`) && !(name.includes("/") && isFile(`${folder}/${name.split("/")[0]}`));

/** Each gets a file, and returns what it did. */
const CHANGES = {
  edit({ folder, name, side, random }) {
    const [lines, line] = [fs.readFileSync(`${folder}/${name}`, "utf8").split("\n"), random.pick([0, 4, 8])];
    fs.writeFileSync(`${folder}/${name}`, lines.with(line, `${side} changed line ${line}`).join("\n"));
    return `edit ${name}:${line}`;
  },
  delete({ folder, name }) {
    fs.rmSync(`${folder}/${name}`);
    return `delete ${name}`;
  },
  rename({ folder, name, side, random }) {
    const to = `${random.pick(["moved", side])}-${name.replace("/", "-")}`;
    fs.renameSync(`${folder}/${name}`, `${folder}/${to}`);
    return `rename ${name} to ${to}`;
  },
  chmod({ folder, name }) {
    fs.chmodSync(`${folder}/${name}`, 0o755);
    return `chmod ${name}`;
  },
  add({ folder, name: neighbour, side, random }) {
    const name = neighbour.replace(/[^/]+$/, `${random.pick(["new", side])}.txt`);
    if (!isFreeFor(folder, name)) return "";
    put(folder, { [name]: `${side} made ${name}\n` });
    return `add ${name}`;
  },
  renameFolder({ folder, side, random }) {
    const to = random.pick(["pkg", `${side}-lib`]);
    if (!isFolder(`${folder}/lib`) || fs.existsSync(`${folder}/${to}`)) return "";
    fs.renameSync(`${folder}/lib`, `${folder}/${to}`);
    return `rename lib/ to ${to}/`;
  },
  swap({ folder, name, side }) {
    const top = name.split("/")[0];
    fs.rmSync(`${folder}/${top}`, { recursive: true });
    put(folder, { [top === name ? `${name}/inside` : top]: `${side} swapped ${top}\n` });
    return `swap ${top} between file and folder`;
  },
};

const ANY = ["edit", "edit", "edit", "edit", "delete", "rename", "chmod", "add", "renameFolder", "swap"];

/** Pairs that chance would seldom bring together: what each side does first, and to which file. */
const THEMES = [
  ["renameFolder", "add", "lib/one.txt"],
  ["edit", "edit", "list.union"],
  ["edit", "edit", "lock.whole"],
  ["edit", "edit", "version.theirs"],
  ["edit", "edit", "news.joined"],
  ["edit", "edit", "image.bin"],
  ["edit", "edit", "a.txt"],
  ["rename", "edit", "b.txt"],
  ["rename", "rename", "b.txt"],
  ["delete", "edit", "lib/two.txt"],
  ["chmod", "edit", "run"],
  ["swap", "edit", "a.txt"],
  ["swap", "add", "docs/only.txt"],
];

/** Changes two checkouts of START, given as {side: folder}. Returns what was done. */
export function diverge(random, number, folders) {
  const [first, second, name] = THEMES[number % THEMES.length];
  const opening = random.pick([[first, second], [second, first]]);
  return Object.entries(folders).map(([side, folder], index) => {
    const steps = [[opening[index], name], ...Array.from({ length: random.below(3) }, () => [random.pick(ANY), random.pick(NAMES)])];
    const done = steps.map(([kind, name]) => (isFile(`${folder}/${name}`) ? CHANGES[kind]({ folder, name, side, random }) : ""));
    return `${side}: ${done.filter(Boolean).join(", ")}`;
  });
}
