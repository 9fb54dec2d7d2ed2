// The repositories that are measured. Real ones are named on the command line; the others are made here.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { put } from "../__test__/support/home.mjs";
import { packageRoot } from "../__test__/support/programs.mjs";

/** @typedef {import("./workbench.mjs").Workbench} Workbench */
/** @typedef {{id: string, label: string, main: string, files: string[]}} Tree */

/** @param {Workbench} bench @param {string} id @param {string} [label] @returns {Tree} */
function describe(bench, id, label) {
  const main = `${bench.home.workspace}/${id}`;
  const files = bench.git(main, "ls-files", "-z").split("\0").filter((name) => name && fs.lstatSync(`${main}/${name}`).isFile());
  return { id, main, files, label: label ?? `${files.length.toLocaleString("en")} files` };
}

/** With no remote, since the targets leave out the network. @param {Workbench} bench @param {string} source @param {string} id */
export function cloneOf(bench, source, id) {
  bench.git(bench.home.workspace, "clone", "-q", "-c", "safe.directory=*", path.resolve(source), id);
  bench.git(`${bench.home.workspace}/${id}`, "remote", "remove", "origin");
  return describe(bench, id);
}

/** @param {Workbench} bench @param {string} id @param {(main: string) => void} fill @param {string} [label] */
export function made(bench, id, fill, label) {
  const main = `${bench.home.workspace}/${id}`;
  fs.mkdirSync(main);
  fill(main);
  for (const args of [["init", "-q"], ["add", "-A"], ["commit", "-qm", "import"], ["repack", "-adq", "--window=0"]]) bench.git(main, ...args);
  return describe(bench, id, label);
}

/** Real source files that every checkout has: 5,000 of its dependencies'. @param {Workbench} bench */
export function fromDependencies(bench) {
  const source = `${packageRoot}/node_modules`;
  const names = fs.readdirSync(source, { recursive: true, encoding: "utf8" }).filter((name) => /\.(m?js|ts|json|md)$/.test(name)).sort();
  const files = names.filter((name) => fs.lstatSync(`${source}/${name}`).isFile()).slice(0, 5000);
  return made(bench, "dependencies", (main) => files.forEach((name) => put(main, { [name]: fs.readFileSync(`${source}/${name}`) })));
}

/** @param {string} main @param {number} count @param {string} [folder] */
const small = (main, count, folder = "src") => {
  for (let n = 0; n < count; n++) put(main, { [`${folder}/${n % Math.ceil(count / 20)}/${n}.js`]: `export const value = ${n};\n` });
};

/** Shapes that nothing was tuned to. @param {Workbench} bench @returns {(() => Tree)[]} */
export function oddShapes(bench) {
  /** @param {Tree} tree @param {string[]} args @param {string} input */
  const feed = (tree, args, input) => (execFileSync("git", args, { cwd: tree.main, input }), tree);
  /** @param {number} count @param {(n: number) => string} line */
  const lines = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join("");
  return [
    () => {
      const commit = (/** @type {number} */ n) =>
        `commit refs/heads/main\ncommitter A <a@example.invalid> ${1e9 + n} +0000\ndata 1\nc\n${n ? "" : "from refs/heads/main^0\n"}M 644 inline src/0/${(n % 10) * 10}.js\ndata 6\n${String(n).padStart(6)}\n`;
      const tree = feed(made(bench, "history", (main) => small(main, 200), "200 files, 100,000 commits"), ["fast-import", "--quiet"], lines(100_000, commit));
      bench.git(tree.main, "reset", "-q", "--hard");
      return tree;
    },
    () => {
      const tree = made(bench, "refs", (main) => small(main, 200), "200 files, 50,000 refs");
      const head = bench.git(tree.main, "rev-parse", "HEAD").trim();
      put(tree.main, { ".git/packed-refs": `# pack-refs with: peeled fully-peeled sorted \n${lines(50_000, (n) => `${head} refs/tags/v${String(n).padStart(5, "0")}\n`)}` });
      return tree;
    },
    () => made(bench, "large", (main) => [1, 2, 3].forEach((n) => put(main, { [`${n}.bin`]: randomBytes(25e6).toString("hex") })), "3 files of 50 MB"),
    () => {
      const fill = (/** @type {string} */ main) => (put(main, { ".gitignore": "node_modules\n" }), small(main, 200), small(main, 100_000, "node_modules"));
      return made(bench, "modules", fill, "200 files, 100,000 ignored");
    },
  ];
}
