import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import test from "ava";
import { cli } from "./support/cli.mjs";
import { makeHome, put, tree } from "./support/home.mjs";

const files = Object.fromEntries(Array.from({ length: 1100 }, (_, n) => [`src/${n % 20}/${n}.txt`, `${n}\n`]));
const spareOf = (home) => `${home.worktrees}/.relay/app/spare`;
const inode = (folder) => fs.statSync(`${folder}/src/0/0.txt`).ino;

async function spareMade(home) {
  while (!fs.existsSync(spareOf(home))) await sleep(20);
  return `${spareOf(home)}/files`;
}

async function equalsGits(t, home, { workdir }) {
  const theirs = fs.mkdtempSync(`${home.tmp}/theirs`);
  await home.sh(`git worktree add -q --detach ${theirs}`);
  t.deepEqual(tree(workdir), tree(theirs));
  t.is(await home.sh("git status --porcelain; git ls-files --stage", workdir), await home.sh("git ls-files --stage", theirs));
}

for (const git_dir of ["private", "shared"]) {
  test(`a spare is made after the process has gone, then taken and brought up to date (${git_dir})`, async (t) => {
    const home = await makeHome(t, { files: { ...files, ".gitattributes": "*.bat eol=crlf\n", "run.bat": "a\nb\n" }, config: { worktree: { git_dir } } });
    await (await home.bound()).host.kill();
    let spare = inode(await spareMade(home));
    t.regex((await cli(home, ["list"])).stdout, /app\/\(spare\) +spare/);
    const second = await home.bound();
    t.is(inode(second.workdir), spare);
    await equalsGits(t, home, second);

    spare = inode(await spareMade(home));
    await home.sh("git rm -qr src/1; git mv src/2 src/two; chmod +x src/3/3.txt");
    await home.commit({ "src/1": "a file now\n", "src/4/4.txt": "changed\n", ".gitattributes": "5.txt eol=crlf\n" });
    const third = await home.bound();
    t.is(inode(third.workdir), spare);
    await equalsGits(t, home, third);
    await spareMade(home);
  });
}

test("a spare that anyone has touched is not handed out", async (t) => {
  const home = await makeHome(t, { files });
  await home.bound();
  for (const change of [{ "src/7/secret": "someone's" }, { "src/7/7.txt": "8\n" }, { "../index": "" }]) {
    put(await spareMade(home), change);
    await equalsGits(t, home, await home.bound());
  }
  await spareMade(home);
});

test("cleanup expires a spare, and leaves one from a worktree that it removes", async (t) => {
  const home = await makeHome(t, { files: { ...files, ".gitignore": "node_modules\n" }, config: { worktree: { spare: false } } });
  const [old, recent] = [await home.bound(), await home.bound()];
  await old.run("mkdir node_modules empty; touch node_modules/x; chmod 600 src/1/1.txt");
  await old.host.stop();
  t.false(fs.existsSync(spareOf(home)));

  const known = inode(old.workdir);
  await home.sh(`find ${old.workdir} ${home.worktrees}/.relay/app/worktrees/${old.name} -exec touch -h -d '30 days ago' {} +`);
  home.configure({});
  t.regex(await recent.must("cleanup_worktrees"), new RegExp(`${old.name}: removed`));
  const next = await home.bound();
  t.is(inode(next.workdir), known);
  await equalsGits(t, home, next);

  await spareMade(home);
  home.configure({ worktree: { stale_days: 0 } });
  while (fs.existsSync(spareOf(home))) await recent.must("cleanup_worktrees");
  t.notRegex((await cli(home, ["list"])).stdout, /spare/);
});
