// A new worktree is ready to run: .worktreeinclude, on_create and ports.

import test from "ava";
import fs from "node:fs";
import { put, read, tree } from "./support/home.mjs";
import { needs } from "./support/programs.mjs";
import { cleanUp, homeFor, turn } from "./support/worktrees.mjs";

test(".worktreeinclude copies what is listed and ignored, and nothing that is hidden or leads back", async (t) => {
  const files = { ".gitignore": ".env*\nnode_modules\n*.key\n本地 配置\n", "package.json": "{}", "lib/index.js": "module.exports = __dirname\n" };
  const home = await homeFor(t, "private", { files, config: { guard: { deny_paths: ["**/*.key", "~/secrets"] } } });
  put(home.main, {
    ".worktreeinclude": "\uFEFF.env*\r\n# a comment\r\n!.env.prod\r\nnode_modules/\r\n*.key\r\n本地 配置\r\nuntracked\r\n",
    ".env": "A=1\n",
    ".env.prod": "no",
    "lib/.env": "B=1\n",
    "本地 配置": "yes",
    "api.key": "hidden",
    untracked: "not ignored",
    "node_modules/tool/cli.js": "#!/usr/bin/env node\nconsole.log(require('lib'))\n",
    "node_modules/tool/own.key": "hidden",
  });
  put(home.dir, { "secrets/token": "hidden", "dotfiles/env": "C=1\n" });
  await home.sh(`chmod 600 .env; cd node_modules; mkdir .bin; ln -s ../tool/cli.js .bin/tool; ln -s '${home.main}/lib' lib
    ln -s ../../app/lib roundabout; ln -s ~/secrets/token token; ln -s ../../dotfiles/env ../.env.link`);
  const [before, session] = [await home.mainCopy(), await home.bound()];

  const copied = Object.keys(tree(session.workdir)).map((name) => Buffer.from(name, "latin1").toString());
  const modules = ["", "/.bin", "/.bin/tool", "/lib", "/roundabout", "/tool", "/tool/cli.js"].map((name) => `node_modules${name}`);
  t.deepEqual(copied.sort(), [...Object.keys(files), ".env", ".env.link", "lib", "lib/.env", "本地 配置", ...modules].sort());
  t.regex(session.notes, /Copied from the main copy: .*\.env/);
  t.is(fs.statSync(`${session.workdir}/.env`).mode & 0o777, 0o600);
  t.is(await session.run("node_modules/.bin/tool; realpath node_modules/roundabout; cat .env.link"), `${session.workdir}/lib\n${session.workdir}/lib\nC=1`);
  t.is(await turn(session, "echo B=2 >> .env; echo >> node_modules/tool/cli.js; git status --porcelain"), "");
  t.deepEqual(await home.mainCopy(), before);

  t.regex(await cleanUp(session), /put away.*ignored file.*\.env/);
  t.is(await session.run("cat .env; node_modules/.bin/tool"), `A=1\nB=2\n${session.workdir}/lib`);
});

needs(test, "python3")("a copied virtual environment runs the worktree's code", async (t) => {
  const home = await homeFor(t, "private", { files: { ".gitignore": ".venv\n__pycache__\n", ".worktreeinclude": ".venv\n", "src/app.py": "" } });
  await home.sh(`python3 -m venv --without-pip .venv; echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/app.pth"
    printf '#!%s\\nimport app, sys; print(app.__file__, sys.prefix)\\n' "$PWD/.venv/bin/python" > .venv/bin/where; chmod +x .venv/bin/where`);
  const session = await home.bound();
  t.is(await turn(session, ". .venv/bin/activate; where; command -v python"), `${session.workdir}/src/app.py ${session.workdir}/.venv\n${session.workdir}/.venv/bin/python`);
  t.regex(await cleanUp(session), /removed with its branch, unused/);
});

test("on_create runs once, confined and in time, and its failure leaves the worktree", async (t) => {
  const home = await homeFor(t, "private", { worktree: { on_create: ["echo $OPENCODE_RELAY_PORT >> made"] } });
  const session = await home.bound();
  t.regex(session.notes, /on_create ran/);
  await session.switch();
  t.is(await session.run("cat made"), await session.run("echo $OPENCODE_RELAY_PORT"));

  const failures = [
    [["seq 100; echo the end; exit 4", "touch later"], /later commands were skipped.*exited with 4.*100\nthe end/s],
    ["sleep 600", /was stopped after 1 s/],
  ];
  const isConfined = (await session.bash(`d='${home.main}'; eval 'touch "$(echo $d)/probe"'`)).exit !== 0;
  if (isConfined) failures.push([`touch '${home.main}/slip'`, /on_create failed/]);
  for (const [on_create, note] of failures) {
    home.configure({ worktree: { on_create: "touch later", on_create_timeout: 1 }, projects: { items: [{ id: "app", on_create }] } });
    const other = await (await session.host.session()).switch();
    t.regex(other.notes, note);
    t.is(await other.run("ls"), "README.md\nsrc");
  }
  t.is(read(`${home.main}/slip`), undefined);
});

test("on_create runs again after a return, and cannot overwrite what was saved, even across a kill", async (t) => {
  const home = await homeFor(t, "private", { files: { ".gitignore": ".env\nnode_modules\n", "lock.txt": "1\n" } });
  const [pause, paused] = [`${home.tmp}/pause`, `${home.tmp}/paused`];
  const on_create = `echo fresh > .env; git checkout -q lock.txt; mkdir -p node_modules; cd /; if rm '${pause}'; then touch '${paused}'; exec sleep 600; fi`;
  home.configure({ worktree: { stale_days: 0, on_create } });
  const session = await home.bound();
  const look = "cat .env lock.txt; ls -d node_modules";
  await turn(session, "echo mine > .env; echo 2 > lock.txt");
  await cleanUp(session);
  const [, aside] = /the other versions in (\S+)\.(\s|$)/.exec((await session.say()).notes);
  t.is(read(`${aside}/.env`), "fresh\n");
  t.is(await turn(session, look), "mine\n2\nnode_modules");

  await cleanUp(session);
  put("/", { [pause]: "" });
  const cutOff = session.say().catch(() => {});
  await home.sh(`until [ -e '${paused}' ]; do sleep 0.02; done`);
  await session.host.kill();
  await cutOff;
  await session.resume(await home.start());
  t.regex(await cleanUp(session), /put away/);
  t.is(await turn(session, look), "mine\n2\nnode_modules");
});

test("each worktree has its own block of ports, which stays", async (t) => {
  const home = await homeFor(t, "private");
  const ports = "echo $OPENCODE_RELAY_PORT $OPENCODE_RELAY_PORT_LAST";
  const first = await home.bound();
  const second = await (await first.host.session()).switch();
  const block = await turn(first, `touch work; ${ports}`);
  const [low, high] = block.split(" ").map(Number);
  t.is(high - low, 9);
  t.true(Math.abs(Number.parseInt(await turn(second, ports)) - low) >= 10);
  await cleanUp(first);
  await first.resume();
  t.true((await first.say()).system[0].includes(String(low)));
  t.is(await first.run(ports), block);
});
