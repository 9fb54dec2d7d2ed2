import fs from "node:fs";
import test from "ava";
import { cli } from "./support/cli.mjs";
import { makeHome, put, read, tree } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";

const SPEC = JSON.stringify(packageRoot);
const settings = (home) => `${home.dir}/.config/opencode`;
const init = async (home, args = [], options) => JSON.parse((await cli(home, ["init", "--json", ...args], options)).stdout);
const ids = (done) => done.projects.map(({ id }) => id);

test("a first run keeps the scan, and a second one changes nothing", async (t) => {
  const home = await makeHome(t, { name: "我的 home" });
  await home.repo(`${home.dir}/code/elsewhere`);
  const untouched = tree(home.dir);
  t.regex((await cli(home, ["init", "--dry-run"])).stdout, /^to create .*config.toml\n[^]*Nothing was changed/);
  t.deepEqual(tree(home.dir), untouched);

  const first = await cli(home, ["init"]);
  t.like(first, { status: 0, stderr: "" });
  t.regex(first.stdout, /\napp +.*workspace\/app\n[^]*Not added: .*code\/elsewhere/);
  for (const name of ["opencode.json", "tui.json"]) t.deepEqual(JSON.parse(read(`${settings(home)}/${name}`)).plugin, [packageRoot]);
  await home.repo(`${home.workspace}/later`);
  const before = tree(home.dir);
  const second = await init(home);
  t.deepEqual(second.files.map(({ change }) => change), ["unchanged", "unchanged", "unchanged"]);
  t.deepEqual(tree(home.dir), before);
  t.deepEqual(ids(second), ["app", "later"]);
});

test("without a workspace it finds the usual places, but not a repository of dotfiles", async (t) => {
  const home = await makeHome(t, { empty: true });
  t.regex((await init(home, ["--dry-run"])).notes[0], /No repository was found/);
  await home.sh("git init -q", home.dir);
  await home.repo(`${home.dir}/code/api`);
  await init(home);
  t.regex(read(home.configFile), /^scan_dir = "~\/code"$/m);

  fs.rmSync(home.configFile);
  for (const name of ["src/host/team/api", 'src/-a "b"\nc', "项目", ".hidden/x", "src/node_modules/y"]) await home.repo(`${home.dir}/${name}`);
  t.deepEqual(ids(await init(home)), ["api", "a--b--c", "team-api", "项目"]);
});

test("adding a folder lists the scanned projects too, and keeps the user's text", async (t) => {
  const config = '\ufeff# mine\r\n[guard]\r\ndeny_paths = ["~/x"] # kept';
  const home = await makeHome(t, { config });
  const other = await home.repo(`${home.root}/app`);
  t.deepEqual((await init(home, [], { cwd: other })).projects, [{ id: "app", path: home.main }]);
  t.is(read(home.configFile), config);

  const added = await init(home, ["."], { cwd: `${other}/src` });
  t.deepEqual(added.projects.map(({ path }) => path), [home.main, other]);
  t.true(read(home.configFile).startsWith(config));
  t.notRegex(read(home.configFile), /[^\r]\n/);
  t.is((await init(home, [other])).files[0].change, "unchanged");
  t.regex((await init(home, [`${home.dir}/missing`])).error, /is no git repository/);
});

test("comments, layout, a BOM, a link and the mode of opencode's config are kept", async (t) => {
  const home = await makeHome(t);
  const text = (more) => `\ufeff{\r\n\t// 模型\r\n\t"theme": "dark",\r\n\t"plugin": [\r\n\t\t"other", // why\r\n${more}\t],\r\n}\r\n`;
  const real = `${home.dir}/dotfiles/opencode.jsonc`;
  put("/", { [real]: text("") });
  fs.chmodSync(real, 0o600);
  fs.mkdirSync(settings(home), { recursive: true });
  fs.symlinkSync(real, `${settings(home)}/opencode.jsonc`);
  await init(home);
  t.is(read(real), text(`\t\t${SPEC},\r\n`));
  t.is(fs.statSync(real).mode & 0o777, 0o600);
  t.deepEqual(fs.readdirSync(settings(home)), ["opencode.jsonc", "tui.json"]);
  t.is(JSON.parse(read(`${settings(home)}/tui.json`)).theme, "dark");
});

test("there is one entry afterwards, with its options, in the list that opencode obeys", async (t) => {
  const home = await makeHome(t);
  put(home.dir, { "old/package.json": '{"name": "opencode-relay-plugin"}', "old/plugin/server.js": "" });
  const options = { binary: "hypa" };
  const cases = [
    [{ "opencode.json": { plugin: [["opencode-relay-plugin@0.3", options], "b"] } }, { "opencode.json": { plugin: [[packageRoot, options], "b"] } }],
    [{ "opencode.json": { plugin: [`file://${home.dir}/old/plugin/server.js`, "../../old", "/gone/opencode-relay-plugin"] } }, { "opencode.json": { plugin: [packageRoot] } }],
    [{ "opencode.json": { plugins: [{ package: "opencode-relay-plugin", options }] } }, { "opencode.json": { plugins: [], plugin: [[packageRoot, options]] } }],
    [{ "opencode.json": { plugin: ["a"] }, "opencode.jsonc": {} }, { "opencode.json": { plugin: ["a", packageRoot] }, "opencode.jsonc": {} }],
    [{ "opencode.json": { plugin: [packageRoot] }, "opencode.jsonc": { plugin: ["a"] } }, { "opencode.json": { plugin: [] }, "opencode.jsonc": { plugin: ["a", packageRoot] } }],
    [{ "config.json": { plugin: ["opencode-relay-plugin-extras"] } }, { "config.json": { plugin: ["opencode-relay-plugin-extras", packageRoot] } }],
    [{ "opencode.json": { plugin: null } }, { "opencode.json": { plugin: [packageRoot] } }],
  ];
  for (const [number, [before, after]] of cases.entries()) {
    const [env, folder] = [{ XDG_CONFIG_HOME: `${home.dir}/xdg${number}` }, `${home.dir}/xdg${number}/opencode`];
    put(folder, Object.fromEntries(Object.entries(before).map(([name, value]) => [name, JSON.stringify(value)])));
    await init(home, [], { env });
    const names = fs.readdirSync(folder).filter((name) => name !== "tui.json");
    t.deepEqual(Object.fromEntries(names.map((name) => [name, JSON.parse(read(`${folder}/${name}`))])), after);
    t.true((await init(home, [], { env })).files.every(({ change }) => change === "unchanged"));
  }
});

test("a file that cannot be understood is named, and nothing is changed", async (t) => {
  const home = await makeHome(t);
  const cases = [['{\n"a": 1\n"b": 2}', /line \d/], ["[]", /no JSON object/], ['{"plugin": "a"}', /not a list/], [Buffer.from("\ufeff{}", "utf16le"), /not UTF-8/], ["[".repeat(100_000), /Mend it/]];
  for (const [content, cause] of cases) {
    put(settings(home), { "tui.json": content });
    const before = tree(home.dir);
    const { status, stderr } = await cli(home, ["init"]);
    t.is(status, 2);
    t.regex(stderr, /tui\.json: /);
    t.regex(stderr, cause);
    t.deepEqual(tree(home.dir), before);
  }
  put(settings(home), { "tui.json": "// nothing yet\n" });
  await init(home);
  t.regex(read(`${settings(home)}/tui.json`), /^\/\/ nothing yet\n[^]*"plugin"/);
});

test("the manual has every subcommand, and the schema is the shipped one", async (t) => {
  const home = await makeHome(t, { empty: true });
  const manual = read(`${packageRoot}/docs/cli.md`);
  for (const parent of [[], ["watch"]]) {
    const names = [...(await cli(home, [...parent, "--help"])).stdout.split(/^Options:/m)[0].matchAll(/^ {2}([a-z-]+) /gm)].map((match) => match[1]);
    t.true(names.length > 5);
    t.deepEqual(names.filter((name) => name !== "help" && !manual.includes(`\`${[...parent, name].join(" ")}`)), []);
  }
  t.is((await cli(home, ["schema"])).stdout, read(`${packageRoot}/config.schema.json`));
});
