// A throwaway HOME, and the user's side of a test: nothing here passes through the plugin.

import { execFile, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { Host } from "./host.mjs";
import { PATH } from "./programs.mjs";

const GITCONFIG = `[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main
[gc]\nauto = 0\n[maintenance]\nauto = false\n[protocol "file"]\nallow = always\n`;
const FILES = { "README.md": "# app\n", "src/a.txt": "alpha\n", "src/b.txt": "beta\n" };

export const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined);

/** Writes {name: content} below `folder`. A text that starts with `#!` is made executable. */
export function put(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.resolve(folder, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content, { mode: String(content).startsWith("#!") ? 0o777 : 0o666 });
  }
}

/** Name to mode and bytes, for everything below `folder` but `.git`. */
export function tree(folder, prefix = "") {
  const entries = fs.readdirSync(folder, { encoding: "buffer" }).flatMap((name) => {
    if (name.toString() === ".git") return [];
    const [file, key] = [Buffer.concat([Buffer.from(folder), Buffer.from("/"), name]), prefix + name.toString("latin1")];
    const stat = fs.lstatSync(file);
    const content = stat.isFile() ? fs.readFileSync(file, "latin1") : stat.isSymbolicLink() ? fs.readlinkSync(file) : "";
    return [[key, `${stat.mode.toString(8)} ${content}`], ...(stat.isDirectory() ? Object.entries(tree(file, `${key}/`)) : [])];
  });
  return Object.fromEntries(entries);
}

const toToml = (value) => {
  if (Array.isArray(value)) return `[${value.map(toToml).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{ ${Object.entries(value).map(([key, inner]) => `${key} = ${toToml(inner)}`).join(", ")} }`;
};

export class Home {
  hosts = [];

  constructor(name = "home") {
    // Not under /tmp, which agents may write to.
    [this.root, this.tmp] = ["/var/tmp", "/tmp"].map((parent) => fs.realpathSync(fs.mkdtempSync(`${parent}/relay-test-`)));
    this.dir = `${this.root}/${name}`;
    this.workspace = `${this.dir}/workspace`;
    this.worktrees = `${this.dir}/.opencode/worktrees`;
    this.state = `${this.dir}/.opencode/state`;
    this.configFile = `${this.dir}/.config/opencode-relay/config.toml`;
    this.main = `${this.workspace}/app`;
    this.origin = `${this.tmp}/app.git`;
    this.bin = `${this.tmp}/bin`;
    this.env = {
      PATH: `${this.bin}:${PATH}`,
      HOME: this.dir,
      TMPDIR: this.tmp,
      SHELL: "/bin/bash",
      LANG: "C.UTF-8",
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_EDITOR: "true",
      npm_config_update_notifier: "false",
    };
    put(this.dir, { ".gitconfig": GITCONFIG });
  }

  /** Takes the config's text, or its tables: `{guard: {deny_paths: ["~/x"]}, projects: {items: [{id: "app"}]}}`. */
  configure(config) {
    const table = ([name, keys]) => `[${name}]\n${Object.entries(keys).map(([key, value]) => `${key} = ${toToml(value)}\n`).join("")}`;
    put("/", { [this.configFile]: typeof config === "string" ? config : Object.entries(config).map(table).join("\n") });
  }

  /** Runs a command that has to succeed, by default in the main copy, and returns its trimmed output. */
  async sh(command, cwd = this.main) {
    const { stdout } = await promisify(execFile)("bash", ["-ec", command], { cwd, env: this.env, maxBuffer: 1 << 28 });
    return stdout.trim();
  }

  /** A repository with one commit and, given a path for it, a bare origin. */
  async repo(folder, { files = FILES, origin, init = "" } = {}) {
    put(folder, files);
    const publish = `git init -q --bare ${init} '${origin}'; git remote add origin '${origin}'; git push -qu origin main`;
    await this.sh(`git init -q ${init}; git add -A; git commit -qm initial; ${origin ? publish : ""}`, folder);
    return folder;
  }

  /** Commits files in the main copy, and pushes them. */
  async commit(files) {
    put(this.main, files);
    await this.sh("git add -A; git commit -qm more; git push -q");
  }

  /** A colleague changes files and pushes them to main. Returns the commit. */
  async upstream(files) {
    const clone = await this.sh(`cd "$(mktemp -d)"; git clone -q '${this.origin}' .; pwd`);
    put(clone, files);
    return this.sh("git add -A; git commit -qm upstream; git push -q; git rev-parse HEAD", clone);
  }

  /** All of the main copy that agents must leave alone. */
  async mainCopy() {
    const refs = "git for-each-ref refs/heads refs/tags | grep -v refs/heads/opencode/ || true";
    const state = await this.sh(`cat .git/HEAD .git/config; git ls-files --stage; git stash list; ${refs}`);
    return { files: tree(this.main), hooks: tree(`${this.main}/.git/hooks`), state };
  }

  /** A process that plays opencode around the plugin. Options: `env`, `directory`, `entry`, `config`, `prefix`. */
  async start(options) {
    const host = new Host(this, options);
    this.hosts.push(host);
    await host.ready;
    return host;
  }

  /** A new session in a new process. */
  async session(options) {
    return (await this.start(options)).session();
  }

  /** The same, switched to `app`. */
  async bound(options) {
    return (await this.session(options)).switch();
  }

  async remove() {
    await Promise.all(this.hosts.map((host) => host.kill()));
    spawnSync("sh", ["-c", 'rm -rf "$@" || { chmod -R u+rwX "$@"; rm -rf "$@"; }', "sh", this.root, this.tmp]);
  }
}

/** A HOME that goes with the test. It has the project `app`, unless `empty`. */
export async function makeHome(t, { config, files, name, empty } = {}) {
  const home = new Home(name);
  t.teardown(() => home.remove());
  if (config) home.configure(config);
  if (!empty) await home.repo(home.main, { files, origin: home.origin });
  return home;
}
