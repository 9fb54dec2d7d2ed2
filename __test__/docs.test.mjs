// Keeps the manual true where a test can: the API's samples, and the table of tools.

import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";

const page = (name) => read(`${packageRoot}/docs/${name}.md`);

test("each sample in api.md prints what its comment says", async (t) => {
  const home = await makeHome(t);
  fs.mkdirSync(`${home.dir}/node_modules`);
  fs.symlinkSync(packageRoot, `${home.dir}/node_modules/opencode-relay-plugin`);
  for (const [, sample] of page("api").matchAll(/^```js\n(.*?)^```/gms)) {
    put(home.dir, { "sample.cjs": sample });
    t.is(await home.sh("node sample.cjs 2>&1", home.dir), sample.match(/^ *\/\/ (.*)/m)[1]);
  }
});

test("tools.md lists every tool with its arguments", async (t) => {
  const home = await makeHome(t, { empty: true });
  const tools = await (await home.start()).api("toolDefinitions", { directory: home.dir });
  const spelt = ({ properties, required }) => Object.keys(properties).map((name) => (required.includes(name) ? name : `${name}?`));
  const names = (cell) => [...cell.matchAll(/`(.+?)`/g)].map(([, name]) => name);
  const rows = page("tools").split("\n## ")[0].split("\n").filter((line) => /^\| \[?`/.test(line)).map((line) => line.split("|"));
  t.deepEqual(
    rows.map(([, tool, args]) => [names(tool)[0], names(args).sort()]),
    tools.map(({ name, schema }) => [name, spelt(schema).sort()]),
  );
});
