// Packs this checkout as a release does, serves the tarballs on loopback, and tries an installation in opencode.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { promisify } from "node:util";
import { manifest, platforms } from "../../scripts/platforms.mjs";
import { put, read } from "./home.mjs";
import { packageRoot } from "./programs.mjs";

export const run = async (program, args, options) => (await promisify(execFile)(program, args, { maxBuffer: 1 << 26, ...options })).stdout;

/** The platform that this checkout is built for. */
export const built = platforms.find(({ addon }) => fs.existsSync(`${packageRoot}/${addon}`));

/** The root and this platform's tarballs, made from a copy so that the checkout's npm/ stays as it is. */
export async function packForRegistry(home) {
  const [copy, folder] = [`${home.root}/checkout`, `${home.root}/tarballs`];
  const sources = [...manifest.files.filter((name) => !name.includes("*")), "package.json", "LICENSE", "scripts"];
  for (const name of sources) fs.cpSync(`${packageRoot}/${name}`, `${copy}/${name}`, { recursive: true });
  for (const name of built.manifest.files) {
    fs.cpSync(`${packageRoot}/${name}`, `${copy}/npm/${built.id}/${name}`);
    // As after CI's artifact transfer.
    fs.chmodSync(`${copy}/npm/${built.id}/${name}`, 0o644);
  }
  await run("node", [`${copy}/scripts/pack.mjs`, folder, "--partial"], { env: home.env });
  fs.rmSync(copy, { recursive: true });
  return fs.readdirSync(folder).map((name) => `${folder}/${name}`);
}

export async function startRegistry(tarballs) {
  const routes = new Map();
  const server = http.createServer(({ url }, response) => response.writeHead(routes.has(url) ? 200 : 404).end(routes.get(url) ?? "{}"));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const url = `http://127.0.0.1:${server.address().port}/`;
  for (const file of tarballs) {
    const [own, bytes] = [JSON.parse(await run("tar", ["-xzOf", file, "package/package.json"])), fs.readFileSync(file)];
    const dist = { tarball: url + path.basename(file), integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}` };
    routes.set(`/${own.name}`, JSON.stringify({ name: own.name, "dist-tags": { latest: own.version }, versions: { [own.version]: { ...own, dist } } }));
    routes.set(`/${path.basename(file)}`, bytes);
  }
  return { url, close: () => server.close().closeAllConnections() };
}

/** `npm install` in a new folder, which it returns. */
export async function install(home, args, env) {
  const folder = `${home.dir}/my tools`;
  put(folder, { "package.json": "{}" });
  await run("npm", ["install", "--no-audit", "--no-fund", ...args], { cwd: folder, env: { ...home.env, ...env } });
  return folder;
}

/** A real session gets a worktree; the hooks refuse one write to the main copy, and the launcher one that they cannot see. */
export async function assertGuarded(t, home, { runOpencode, major }, options) {
  const shell = (command) => ({ tool: major === 1 ? "bash" : "shell", args: { command } });
  put(home.tmp, { "script.sh": `#!/bin/sh\necho changed > '${home.main}/README.md'\n` });
  const steps = [
    { tool: "switch_project", args: { project_id: "app", worktree: `on-${major}` } },
    shell("echo made > made.txt"),
    shell(`echo changed > '${home.main}/README.md'`),
    shell(`${home.tmp}/script.sh`),
  ];
  const done = await runOpencode(home, { steps, ...options });
  const texts = done.results.map((result) => result.text);
  t.is(read(`${home.worktrees}/app/on-${major}/made.txt`), "made\n", texts.join("\n") + done.stderr);
  t.regex(texts[2], /main copy/);
  t.regex(texts[3], /Read-only file system|Permission denied|Operation not permitted/);
  t.is(read(`${home.main}/README.md`), "# app\n");
  return done;
}
