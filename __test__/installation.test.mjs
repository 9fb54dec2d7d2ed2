// Each way to install the package, from outside the checkout and in the real opencode.

import fs from "node:fs";
import test from "ava";
import { asJson, manifest, platforms } from "../scripts/platforms.mjs";
import { Home, makeHome, put, read } from "./support/home.mjs";
import { onBoth, v1, v2 } from "./support/opencode.mjs";
import { assertGuarded, built, install, packForRegistry, run, startRegistry } from "./support/packages.mjs";
import { needs, packageRoot } from "./support/programs.mjs";

const NAME = "opencode-relay-plugin";
const shared = new Home();
const once = (make, made) => () => (made ??= make());
let served;
const registry = once(async () => (served = await startRegistry(await packForRegistry(shared))));
const installedByName = once(async () => install(shared, ["--ignore-scripts", NAME], { npm_config_registry: (await registry()).url }));
test.after.always(async () => {
  served?.close();
  await shared.remove();
});

/** Runs the installed `bin`'s init, and gives the options with which opencode reads only the list that it wrote. */
async function init(home, bin) {
  const { plugin } = JSON.parse(await run(bin, ["init", "--json"], { cwd: home.dir, env: home.env }));
  return { plugin, options: { config: { plugin: undefined } } };
}

test("the committed manifests are current, and all versions agree", async (t) => {
  t.deepEqual(fs.readdirSync(`${packageRoot}/npm`), platforms.map(({ id }) => id).sort());
  for (const platform of platforms) {
    t.is(read(`${platform.folder}/package.json`), asJson(platform.manifest), "run `node scripts/pack.mjs --manifests`");
    t.true(read(`${packageRoot}/index.js`).includes(`require('${platform.manifest.name}')`));
    t.true(read(`${packageRoot}/.github/workflows/release.yml`).includes(`target: ${platform.target}, platform: ${platform.id},`));
  }
  t.is(await run("node", [`${packageRoot}/${manifest.bin["opencode-relay"]}`, "--version"]), `opencode-relay ${manifest.version}\n`);
});

needs(test, "readelf")("the binaries need no OpenSSL, zlib or libgit2, and the addon has none of the command's code", async (t) => {
  for (const name of built.manifest.files) t.notRegex(await run("readelf", ["-d", `${packageRoot}/${name}`]), /lib(ssl|crypto|z|git2)\.so/);
  const has = (name) => ["does not load the plugin", "turns the scan off"].map((text) => fs.readFileSync(`${packageRoot}/${name}`).includes(text));
  t.deepEqual([has("bin/opencode-relay"), has(built.addon)], [[true, true], [false, false]]);
});

test("the check that releases run on every system passes on this one", async (t) => {
  t.regex(await run("node", [`${packageRoot}/scripts/smoke.mjs`, packageRoot]), /works\. Sandbox: .* was refused/);
});

test("prepare builds again only if the sources have changed, and says so if Rust is missing", async (t) => {
  const home = await makeHome(t, { empty: true });
  const copy = `${home.root}/checkout`;
  for (const name of ["Cargo.toml", "Cargo.lock", "build.rs", "config.schema.json", "src", "crates", "scripts"]) {
    fs.cpSync(`${packageRoot}/${name}`, `${copy}/${name}`, { recursive: true });
  }
  // Stand-ins for the compilers, and for what they make.
  const made = ["target/any/release/opencode-relay", "target/release/opencode-relay-shell", built.addon, "node_modules/@napi-rs/cli/dist/cli.js"];
  put(copy, { "package.json": '{"devDependencies": {}}', ...Object.fromEntries(made.map((name) => [name, ""])) });
  put(home.bin, { cargo: "#!/bin/sh\n", rustc: "#!/bin/sh\necho host: any\n" });
  const prepare = (PATH) => run(process.execPath, [`${copy}/scripts/build.mjs`, "--if-needed"], { env: { PATH } });
  await prepare(home.bin);
  await t.notThrowsAsync(prepare(home.dir));
  fs.appendFileSync(`${copy}/src/lib.rs`, "\n");
  await t.throwsAsync(prepare(home.dir), { message: /needs Rust/ });
});

onBoth(test.serial)("opencode installs it by name from a registry", async (t, host) => {
  const env = { npm_config_registry: (await registry()).url };
  await assertGuarded(t, await makeHome(t), host, { env, config: { plugin: [NAME] } });
});

test.serial("installed globally from a registry, init names the root package, and the guard protects it", async (t) => {
  const home = await makeHome(t);
  const prefix = `${home.dir}/global`;
  await install(home, ["--global", "--prefix", prefix, NAME], { npm_config_registry: (await registry()).url });
  const root = `${prefix}/lib/node_modules/${NAME}`;
  t.is((await init(home, `${prefix}/bin/opencode-relay`)).plugin, root);
  t.deepEqual(fs.readdirSync(root).filter((name) => name === "bin" || name.endsWith(".node")), []);
  t.is(JSON.parse(read(`${root}/package.json`)).scripts, undefined);

  const native = `${root}/node_modules/${built.manifest.name}`;
  const explained = await run(`${native}/bin/opencode-relay`, ["explain", `${root}/plugin/server.js`], { env: home.env }).catch((error) => error.stdout);
  t.regex(explained, /edit +refused +protected: it is the plugin's installation/);
  fs.rmSync(native, { recursive: true });
  await t.throwsAsync(run(`${prefix}/bin/opencode-relay`, ["list"], { env: home.env }), { code: 2, message: /--omit=optional.*Reinstall/ });
});

test.serial("under npx, init names the package instead of a folder in the cache", async (t) => {
  const home = await makeHome(t);
  const env = { ...home.env, npm_config_registry: (await registry()).url };
  const { plugin } = JSON.parse(await run("npx", ["--yes", NAME, "init", "--json"], { cwd: home.dir, env }));
  t.is(plugin, `${NAME}@${manifest.version}`);
});

test.serial("npm pack of a built checkout is self-contained", async (t) => {
  const home = await makeHome(t);
  await run("npm", ["pack", "--ignore-scripts", "--pack-destination", home.tmp], { cwd: packageRoot, env: home.env });
  const folder = await install(home, ["--offline", `${home.tmp}/${NAME}-${manifest.version}.tgz`]);
  const { plugin, options } = await init(home, `${folder}/node_modules/.bin/opencode-relay`);
  t.is(plugin, `${folder}/node_modules/${NAME}`);
  for (const host of [v1, v2]) await assertGuarded(t, home, host, options);
});

// It takes minutes, and the npm and Cargo registries. It installs the last commit.
(process.env.RELAY_TEST_GIT_INSTALL ? test.serial : test.serial.skip)("npm builds it from git (set RELAY_TEST_GIT_INSTALL=1)", async (t) => {
  t.timeout(30 * 60_000);
  const home = await makeHome(t);
  const folder = await install(home, [`git+file://${packageRoot}`], { CARGO_TARGET_DIR: `${packageRoot}/target`, ...process.env });
  await assertGuarded(t, home, v1, (await init(home, `${folder}/node_modules/.bin/opencode-relay`)).options);
});

/** Copied out of the package, where Node would find the API by the package's own name. */
const examples = once(async () => {
  const folder = await installedByName();
  fs.cpSync(`${folder}/node_modules/${NAME}/examples`, `${folder}/examples`, { recursive: true });
  return `${folder}/examples`;
});

// RELAY_TEST_OLD_NODE is the path of a Node 18.
for (const [label, runtime] of [["Node", "node"], ["Node 18", process.env.RELAY_TEST_OLD_NODE ?? "node18"], ["Bun", "bun"]]) {
  needs.optional(test.serial, runtime)(`require(), import and the command work on ${label}`, async (t) => {
    const [home, cwd] = [await makeHome(t), await examples()];
    const start = (...args) => run(runtime, args, { cwd, env: home.env });
    t.is(await start("ask-guard.cjs", "app", "new.txt"), `Allowed: ${home.worktrees}/app/example/new.txt\n`);
    t.regex(await start("ask-guard.cjs", "app", `${home.main}/new.txt`), /^Refused: .* main copy/);
    t.is(await start("-e", 'import("./custom-plugin/server.js").then(({ context }) => console.log(context()))'), "The user's projects: app.\n");
    t.regex(await start("../node_modules/.bin/opencode-relay", "list"), /app\/example/);
  });
}

test.serial("the example plugin runs in both majors", async (t) => {
  for (const { runOpencode } of [v1, v2]) {
    const { systems } = await runOpencode(await makeHome(t), { config: { plugin: [`${await examples()}/custom-plugin`] } });
    t.regex(systems[0].join("\n"), /The user's projects: app\./);
  }
});
