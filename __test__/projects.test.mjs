import fs from "node:fs";
import test from "ava";
import { makeHome, put, read, tree } from "./support/home.mjs";
import { declined, says } from "./support/sandbox.mjs";

const ids = async (session) => JSON.parse(await session.must("list_project")).map(({ id }) => id);
const register = async (session, args) => JSON.parse(await session.must("register_project", args));

const hasOtherFileSystem = fs.existsSync("/dev/shm") && fs.statSync("/dev/shm").dev !== fs.statSync("/var/tmp").dev;
const acrossFileSystems = hasOtherFileSystem ? test : test.skip;

function otherFileSystem(t) {
  const folder = fs.mkdtempSync("/dev/shm/relay-test-");
  t.teardown(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

test("the tools check their arguments", async (t) => {
  const session = await (await makeHome(t)).session();
  declined(t, await session.call("switch_project", {}), "`project_id` to be a string");
  declined(t, await session.call("switch_project", { project_id: ["app"] }), "`project_id` to be a string");
  declined(t, await session.call("switch_project", { project_id: "../app" }), "The nearest is `app`");
  declined(t, await session.call("register_project", { dir: "x", moove: false }), 'no argument "moove"');
  declined(t, await session.call("register_project", { dir: "x", move: "false" }), "true or false");
  declined(t, await session.call("register_project", { dir: " " }), "dir is empty");
  says(t, await session.must("leave_project"), "in no project");
});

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

test("registering moves the repository, switches to it, and hides no other project", async (t) => {
  const home = await makeHome(t);
  const source = await home.repo(`${home.dir}/新 code/my lib`);
  put(home.dir, { "work.gitconfig": "[user]\nemail = work@example.invalid\n" });
  await home.sh(`git config --global 'includeIf.gitdir:~/新 code/.path' ~/work.gitconfig; echo unsaved > draft`, source);
  const before = tree(source);
  const session = await home.session();
  const result = await register(session, { dir: "~/新 code/my lib/", name: "My library" });
  t.like(result, { id: "my-lib", name: "My library", project_id: "my-lib" });
  says(t, result.notes.join(), "from Test <work@example.invalid> to Test <test@example.invalid>");
  t.deepEqual(tree(`${home.workspace}/my-lib`), before);
  t.false(fs.existsSync(source));
  t.is(await session.run("pwd"), result.workdir);
  t.deepEqual(await ids(session), ["app", "my-lib"]);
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

test("registering refuses what is no repository of its own, and changes nothing", async (t) => {
  const home = await makeHome(t, { config: { guard: { deny_paths: ["~/secret", "~/partly/src"] } } });
  const [lib, , , held] = await Promise.all(["lib", "secret/repo", "partly", "held"].map((name) => home.repo(`${home.dir}/${name}`)));
  await home.sh("git remote set-url origin git@forge.invalid:team/app.git; git worktree add -q ~/linked -b side");
  await home.sh("git remote add origin https://Forge.invalid/team/app/", lib);
  await home.sh("mkdir plain; git init -q --bare bare.git", home.dir);
  const session = await home.session({ directory: `${held}/src` });
  const cases = [
    [{ dir: lib, id: "../x" }, "not a valid project id"],
    [{ dir: lib }, "already registered, as `app`"],
    [{ dir: `${lib}/src` }, `Register its root, ${lib}`],
    [{ dir: "~/plain" }, "not a git repository"],
    [{ dir: "~/missing" }, "not a folder"],
    [{ dir: "~/secret/repo" }, "hidden"],
    [{ dir: "~/partly" }, "hides a part"],
    [{ dir: "~" }, "cannot be registered"],
    [{ dir: held }, "this session's directory"],
    [{ dir: home.main }, "belongs to the project `app`"],
    [{ dir: "~/linked" }, "already registered"],
    [{ dir: "ssh://git@forge.invalid/team/app", id: "again" }, "already registered, as `app`"],
  ];
  for (const [args, wanted] of cases) declined(t, await session.call("register_project", args), wanted);
  t.deepEqual(fs.readdirSync(home.workspace), ["app"]);
  t.deepEqual(await ids(session), ["app"]);
});

test("a bare repository is not moved, since its clones push to that path", async (t) => {
  const home = await makeHome(t);
  await home.repo(`${home.dir}/lib`, { origin: `${home.dir}/lib.git` });
  const session = await home.session();
  declined(t, await session.call("register_project", { dir: "~/lib.git" }), `file://${home.dir}/lib.git`);
  await home.sh("git fetch", `${home.dir}/lib`);
});

test("a URL is cloned, and a failed clone leaves nothing", async (t) => {
  const home = await makeHome(t);
  await home.repo(`${home.dir}/lib`, { origin: `${home.tmp}/lib.git` });
  const session = await home.session();
  declined(t, await session.call("register_project", { dir: `file://${home.tmp}/none.git` }), "the clone failed");
  t.deepEqual(fs.readdirSync(home.workspace), ["app"]);
  t.like(await register(session, { dir: `file://${home.tmp}/lib.git` }), { id: "lib" });
  t.is(await session.run("cat src/a.txt"), "alpha");
  declined(t, await session.call("register_project", { dir: "~/lib", id: "twin" }), "already registered, as `lib`");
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

test("a move that was cut off before the repair is finished by the next switch", async (t) => {
  const home = await makeHome(t);
  const [source, target] = [await home.repo(`${home.dir}/lib`), `${home.workspace}/lib`];
  await home.sh("git worktree add -q ../outer", source);
  fs.renameSync(source, target);
  put(home.state, { "projects.json": JSON.stringify([{ id: "lib", name: "lib", repo_path: target, moving_from: source }]) });
  await (await home.session()).switch({ project_id: "lib" });
  t.is(await home.sh("git rev-parse --git-common-dir", `${home.dir}/outer`), `${target}/.git`);
  t.notRegex(read(`${home.state}/projects.json`), /moving_from/);
});

test("a damaged list of projects does not unprotect one", async (t) => {
  const home = await makeHome(t);
  const source = await home.repo(`${home.dir}/lib`);
  await register(await home.session(), { dir: source, move: false });
  put(home.state, { "projects.json": '[{"id' });
  declined(t, await (await home.session()).call("write", { filePath: `${source}/x`, content: "" }), "main copy of `lib`");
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
