// Any repository that git handles gives the worktree that git would.

import test from "ava";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { put, read, tree } from "./support/home.mjs";
import { find, needs } from "./support/programs.mjs";
import { cleanUp, commit, entries, homeFor, inBothModes, lineOf, PRUNE, turn } from "./support/worktrees.mjs";

const clone = (options) => `git -C "$ORIGIN" config uploadpack.allowFilter true; ${commit("second")}; git push -q
  cd ..; rm -rf app; git clone -q ${options} "file://$ORIGIN" app`;
const anew = (options) => `rm -rf .git; git init -q ${options}; git add -A; git commit -qm initial`;
const SUBMODULES = `for name in inner lib; do git init -q "$TMPDIR/$name"; (cd "$TMPDIR/$name"; ${commit("code")}); done
  (cd "$TMPDIR/lib"; git submodule -q add "$TMPDIR/inner" inner; git commit -qm inner)
  git submodule -q add "$TMPDIR/lib" deps/lib; git submodule -q update --init --recursive; git commit -qm lib`;
const LFS = `git lfs install; git lfs track '*.bin'; head -c 3000 /dev/urandom > big.bin; git add -A; git commit -qm lfs`;

const SHAPES = {
  "a filter": `git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'; git config filter.up.required true
    echo '*.txt filter=up' > .gitattributes; git add .gitattributes; git commit -qm filter`,
  "a sparse checkout with a sparse index": `mkdir far; ${commit("far/away")}; git sparse-checkout set --sparse-index src`,
  "a split index": "git config core.splitIndex true; git update-index --split-index",
  "a partial clone": clone("--filter=blob:none"),
  "a shallow clone": clone("--depth 1"),
  reftable: anew("--ref-format=reftable"),
  "SHA-256": anew("--object-format=sha256"),
  "autocrlf, attributes, links, modes and odd names": `printf '*.md -text\\n*.id ident\\n' > .gitattributes; echo '$Id$' > a.id
    ln -s src/a.txt link; ln -s /no/where dangling; echo x > run; chmod +x run; echo x > $'caf\\xe9'; echo x > '文 件'
    git add -A; git commit -qm odd; git config core.autocrlf true`,
  "a detached, dirty main copy": `${commit("second")}; git checkout -q --detach HEAD~; echo dirty >> README.md; echo x > staged; git add staged`,
  "a bare main copy": `cd ..; rm -rf app; git clone -q --bare "$ORIGIN" app`,
  "a main copy that is a linked worktree": `cd ..; mv app ../real; git -C ../real worktree add -q -b side "$PWD/app"`,
  "a main copy that borrows objects": `cd ..; rm -rf app; git clone -q --shared "$ORIGIN" app`,
  "a repository with strict and unusual settings": `git config --global safe.bareRepository explicit; git config feature.manyFiles true
    git config extensions.worktreeConfig true; git config --worktree user.name Other; git config core.fileMode false; git update-index --force-write-index`,
  "git-lfs": LFS,
};

const hasReftable = spawnSync(find("git"), ["init", "-h"], { cwd: "/" }).output.join().includes("ref-format");
const RUNNERS = { "git-lfs": needs(test, "git-lfs"), reftable: hasReftable ? test : test.skip };

async function shaped(t, mode, script) {
  const home = await homeFor(t, mode, { name: "我的 home", config: { projects: { items: [{ id: "app" }] } } });
  await home.sh(`ORIGIN='${home.origin}'; ${script}`);
  return home;
}

for (const [shape, script] of Object.entries(SHAPES)) {
  inBothModes(RUNNERS[shape] ?? test, `${shape} is checked out, published, put away and brought back`, async (t, mode) => {
    const home = await shaped(t, mode, script);
    const state = "git rev-parse HEAD; git ls-files --stage; git config --local --list";
    const before = [await home.sh(state), tree(home.main)];
    const session = await home.bound();
    t.notRegex(session.notes, /Could not/);
    t.is(await session.run("git status --porcelain"), "");
    const files = tree(session.workdir);

    const head = await turn(session, `(${commit("src/new")}) 2>/dev/null; echo more >> src/a.txt; git rev-parse HEAD`);
    t.is(await home.sh(`git rev-parse ${session.branch}`), head);
    const worked = tree(session.workdir);
    t.regex(lineOf(await cleanUp(session), session), /put away.*saved 1 changed file \(src\/a.txt\), commits on opencode/);
    t.is(await session.run("git status --porcelain 2>/dev/null"), "M src/a.txt");
    t.deepEqual(tree(session.workdir), worked);
    t.is(await home.sh(state), before[0]);
    if (!shape.includes("bare")) t.deepEqual(tree(home.main), before[1]);
    await home.sh(`git fsck --no-dangling; git worktree add -q --detach '${home.tmp}/gits' HEAD`);
    t.deepEqual(files, tree(`${home.tmp}/gits`));
  });
}

inBothModes(needs(test, "git-lfs"), "LFS files can be merged after their worktree is gone", async (t, mode) => {
  const home = await shaped(t, mode, `${LFS}; git remote remove origin`);
  const session = await home.bound();
  await turn(session, "echo payload > new.bin; git add new.bin");
  await cleanUp(session);
  // As `git lfs prune` may, with an object that no commit has.
  await home.sh("find .git/lfs/objects -type f -size -2 -delete");
  await turn(session, "touch new.bin; git commit -qam new");
  await home.sh(`rm -rf '${home.worktrees}'; git merge -q ${session.branch}`);
  t.is(read(`${home.main}/new.bin`), "payload\n");
  t.regex(await home.sh("git show HEAD:new.bin"), /^version https:\/\/git-lfs/);
});

inBothModes(test, "submodules need no network, and work in them is put away and published", async (t, mode) => {
  const home = await shaped(t, mode, `${SUBMODULES}; rm -rf "$TMPDIR/lib" "$TMPDIR/inner"`);
  const session = await home.bound();
  t.deepEqual(tree(session.workdir), tree(home.main));
  t.is(await session.run("git status --porcelain; git submodule status --recursive | cut -c1 | tr -d ' \\n'"), "");

  await turn(session, `cd deps/lib/inner; ${commit("deep")}; echo stashed >> code; git stash -q; echo edit >> code; echo x > loose`);
  const worked = tree(session.workdir);
  t.regex(await cleanUp(session), /put away.*work in the submodule deps\/lib\/inner/);
  // Not even a damaged record makes the return forget a submodule's files.
  put(`${home.worktrees}/.relay/app/worktrees/${session.name}`, { "record.json": "{" });
  t.regex(await session.run("git -C deps/lib/inner stash list"), /stash@\{0\}/);
  t.deepEqual(tree(session.workdir), worked);

  await turn(session, "git -C deps/lib commit -qam inner; git commit -qam lib");
  await home.sh(`rm -rf '${home.worktrees}'; git submodule -q foreach --recursive '${PRUNE}'
    git merge -q ${session.branch}; git submodule -q update --recursive --no-fetch`);
  t.is(read(`${home.main}/deps/lib/inner/deep`), "deep\n");
});

inBothModes(test, "a submodule's commits can be merged, and the worktree then goes", async (t, mode) => {
  const home = await shaped(t, mode, SUBMODULES);
  const session = await home.bound();
  await turn(session, `(cd deps/lib; ${commit("x")}); git commit -qam bump`);
  await home.sh(`git merge -q ${session.branch}`);
  t.regex(await cleanUp(session), /removed with its branch, merged/);
  t.is(await home.sh(`(cd deps/lib; ${PRUNE}); git submodule -q update --no-fetch; cat deps/lib/x`), "x");
});

test("an unused worktree with submodules is removed, and one that the main copy lacks is named", async (t) => {
  const home = await shaped(t, "private", `${SUBMODULES}; git -C deps/lib submodule -q deinit inner; rm -rf .git/modules/deps/lib/modules`);
  const session = await home.bound();
  t.regex(session.notes, /they are empty: deps\/lib\/inner/);
  await session.idle();
  t.regex(await cleanUp(session), /removed with its branch, unused/);
});

inBothModes(test, "an empty repository takes a first commit", async (t, mode) => {
  const home = await shaped(t, mode, "rm -rf .git *; git init -q");
  const session = await home.bound();
  t.regex(session.notes, /no commits yet/);
  const head = await turn(session, `${commit("first")}; git rev-parse HEAD`);
  t.is(await home.sh(`git rev-parse ${session.branch}`), head);
});

inBothModes(test, "hooks run for the agent's commits, and post-checkout as git runs it", async (t, mode) => {
  const home = await homeFor(t, mode, { files: { "scripts/check": "#!/bin/sh\n! git diff --cached | grep -q forbidden\n", ".gitignore": "ran\n" } });
  put(home.main, { ".git/hooks/post-checkout": '#!/bin/sh\necho "$@" "${GIT_DIR-unset}" >> ran\n' });
  await home.sh(`ln -s ../../scripts/check .git/hooks/pre-commit; git worktree add -q --detach '${home.tmp}/gits'`);
  const session = await home.bound();
  t.is(read(`${session.workdir}/ran`), read(`${home.tmp}/gits/ran`));
  t.is((await session.bash(commit("a", "forbidden"))).exit, 1);
  t.is((await session.bash(commit("a", "fine"))).exit, 0);
  await session.idle();
  put(home.main, { ".git/hooks/commit-msg": "#!/bin/sh\necho added later; exit 1\n" });
  t.regex((await session.bash(commit("b"))).output, /added later/);
});

test("a post-checkout hook that the config names runs if this git would run it", async (t) => {
  const home = await homeFor(t, "private");
  await home.sh(`git config hook.x.event post-checkout; git config hook.x.command 'echo >> ran'; git worktree add -q --detach '${home.tmp}/gits'`);
  t.is(read(`${(await home.bound()).workdir}/ran`), read(`${home.tmp}/gits/ran`));
});

inBothModes(test, "husky's ignored folder comes along, and is no work", async (t, mode) => {
  const home = await homeFor(t, mode, { files: { ".husky/pre-commit": "echo husky says no; exit 1\n" } });
  put(home.main, { ".husky/_/.gitignore": "*", ".husky/_/pre-commit": '#!/bin/sh\nsh "$(dirname "$0")/../pre-commit"\n' });
  await home.sh("git config core.hooksPath .husky/_");
  const session = await home.bound();
  t.regex((await session.bash("git commit --allow-empty -m x")).output, /husky says no/);
  t.is(await turn(session, "git status --porcelain"), "");
  t.regex(await cleanUp(session), /removed with its branch, unused/);
});

inBothModes(test, "a switch that fails names the cause and leaves nothing", async (t, mode) => {
  const home = await homeFor(t, mode);
  const session = await home.session();
  const blob = await home.sh("git rev-parse HEAD:src/a.txt | sed 's,^..,.git/objects/&/,'");
  const faults = [
    [/branch `opencode` is in the way/, "git branch opencode", "git branch -D opencode"],
    [/filter.*fail/s, "echo '* filter=x' > .git/info/attributes; git config filter.x.smudge false; git config filter.x.required true", "rm .git/info/attributes"],
    // Without the main copy's file, which would serve in place of the object.
    [/src\/a.txt/, `mv ${blob} .git/aside; rm -rf src/a.txt '${home.worktrees}'`, `mv .git/aside ${blob}`],
  ];
  for (const [cause, breakIt, mendIt] of faults) {
    await home.sh(breakIt);
    const { status, output } = await session.call("switch_project", { project_id: "app" });
    t.is(status, "failed");
    t.regex(output, cause);
    t.deepEqual([`${home.worktrees}/app`, `${home.worktrees}/.relay/app/worktrees`, `${home.main}/.git/worktrees`].flatMap(entries), []);
    t.is(await home.sh("git for-each-ref 'refs/heads/opencode/*'"), "");
    await home.sh(mendIt);
  }
  t.true(fs.existsSync(`${(await session.switch()).workdir}/src/a.txt`));
});
