import fs from "node:fs";
import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";
import { declined } from "./support/sandbox.mjs";

const ids = async (session) => JSON.parse(await session.must("list_project")).map(({ id }) => id);
const register = async (session, args) => JSON.parse(await session.must("register_project", args));

const hasOtherFileSystem = fs.existsSync("/dev/shm") && fs.statSync("/dev/shm").dev !== fs.statSync("/var/tmp").dev;
const acrossFileSystems = hasOtherFileSystem ? test : test.skip;

function otherFileSystem(t) {
  const folder = fs.mkdtempSync("/dev/shm/relay-test-");
  t.teardown(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

test("leaving keeps the worktree, and coming back finds it as it was", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  const { workdir, branch } = session;
  await session.run("echo staged > s; git add s; echo loose > l");
  const left = JSON.parse(await session.must("leave_project"));
  t.like(left, { left_project: "app", workdir_preserved: workdir, branch_preserved: branch });
  t.is(await session.run("pwd"), home.dir);
  await (await session.resume()).switch();
  t.is(await session.run("pwd; git status --short"), `${workdir}\nA  s\n?? l`);
});

test("move: false leaves the repository where it is, and protects it there", async (t) => {
  const home = await makeHome(t, { config: { projects: { items: [{ id: "app" }] } } });
  const source = await home.repo(`${home.dir}/lib`);
  const other = await home.session();
  await other.run("touch lib/before");
  await register(await home.session(), { dir: source, move: false });
  t.deepEqual(await ids(other), ["app", "lib"]);
  declined(t, await other.call("write", { filePath: `${source}/after`, content: "" }), "main copy of `lib`");
  await other.bash('sh -c "$(echo touch) lib/after"');
  t.false(fs.existsSync(`${source}/after`));
});

acrossFileSystems("a move across file systems keeps files, modes, links, linked worktrees and relative remotes", async (t) => {
  const [home, far] = [await makeHome(t), otherFileSystem(t)];
  const source = await home.repo(`${far}/lib`, { origin: "../lib.git" });
  await home.sh(`git worktree add -q ../outer; git worktree add -q inner; ln -s nowhere link; mkdir -m 700 empty; echo x > run; chmod 751 run`, source);
  const before = tree(source);
  await register(await home.session(), { dir: source });
  const target = `${home.workspace}/lib`;
  t.deepEqual(tree(target), before);
  t.deepEqual(fs.readdirSync(far).sort(), ["lib.git", "outer"]);
  for (const linked of [`${far}/outer`, `${target}/inner`]) t.is(await home.sh("git rev-parse --git-common-dir", linked), `${target}/.git`);
  await home.sh("git fetch -q; git fsck", target);
});

acrossFileSystems("a kill during the copy loses nothing, and the call can be repeated", async (t) => {
  const [home, far] = [await makeHome(t), otherFileSystem(t)];
  const source = await home.repo(`${far}/lib`);
  put(source, Object.fromEntries(Array.from({ length: 1500 }, (_, n) => [`loose/${n}`, `${n}`])));
  const before = tree(source);
  const session = await home.session();
  await session.host.ask("dieOnChange", home.workspace);
  await t.throwsAsync(session.call("register_project", { dir: source }), { message: /the host ended/ });
  await register(await session.resume(await home.start()), { dir: source });
  t.deepEqual(tree(`${home.workspace}/lib`), before);
  t.deepEqual(fs.readdirSync(home.workspace).sort(), ["app", "lib"]);
});

test("sixteen processes register at once, and then all switch to one project at once", async (t) => {
  const home = await makeHome(t);
  const names = Array.from({ length: 16 }, (_, n) => `lib${n + 10}`);
  await home.repo(`${home.dir}/seed`);
  for (const name of names) fs.cpSync(`${home.dir}/seed`, `${home.dir}/${name}`, { recursive: true });
  const sessions = await Promise.all(names.map(() => home.session()));
  await Promise.all(sessions.map((session, n) => register(session, { dir: `~/${names[n]}` })));
  t.deepEqual(await ids(sessions[0]), ["app", ...names]);
  await Promise.all(sessions.map((session) => session.switch()));
  t.is(await home.sh("git branch --list 'opencode/*' | wc -l"), "16");
  for (const { workdir } of sessions) t.is(read(`${workdir}/src/a.txt`), "alpha\n");
});
