// Packs what a registry gets: `node scripts/pack.mjs FOLDER [--partial]`. The root package has no binaries, and
// depends on the platform packages. --partial leaves out the platforms that are not built.
// `node scripts/pack.mjs --manifests` rewrites npm/*/package.json after a change of version.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { root } from "./dependencies.mjs";
import { asJson, manifest, platforms } from "./platforms.mjs";

/** Packs `manifest.files` of `source`. @param {{files: string[]}} manifest @param {string} source @param {string} destination */
function pack(manifest, source, destination) {
  const stage = fs.mkdtempSync(path.join(os.tmpdir(), "relay-pack-"));
  try {
    for (const name of manifest.files) {
      fs.cpSync(path.join(source, name), path.join(stage, name), { recursive: true });
      // CI's artifacts lose their modes.
      if (name.startsWith("bin/")) fs.chmodSync(path.join(stage, name), 0o755);
    }
    fs.copyFileSync(path.join(root, "LICENSE"), path.join(stage, "LICENSE"));
    fs.writeFileSync(path.join(stage, "package.json"), asJson(manifest));
    execFileSync("npm", ["pack", "--loglevel=error", "--pack-destination", destination], { cwd: stage, stdio: "inherit" });
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
}

/** @param {string} destination @param {boolean} isPartial */
function packAll(destination, isPartial) {
  const built = platforms.filter(({ folder, addon, programs }) => [addon, ...programs].every((name) => fs.existsSync(path.join(folder, name))));
  const missing = platforms.filter((platform) => !built.includes(platform)).map(({ target }) => target);
  if (missing.length > 0 && !isPartial) fail(`Not built: ${missing.join(", ")}. Run scripts/build-platform.mjs for each.`);
  fs.mkdirSync(destination, { recursive: true });
  for (const platform of built) pack(platform.manifest, platform.folder, destination);

  const { scripts: _scripts, devDependencies: _tools, ava: _ava, ...published } = manifest;
  const texts = fs.readdirSync(root).filter((name) => /^(README|CHANGELOG).*\.md$/.test(name));
  const files = [...manifest.files.filter((/** @type {string} */ name) => name !== "bin" && !name.includes("*")), ...texts];
  const optionalDependencies = Object.fromEntries(platforms.map((platform) => [platform.manifest.name, manifest.version]));
  pack({ ...published, files, optionalDependencies }, root, destination);
}

/** @param {string} message */
function fail(message) {
  console.error(message);
  process.exit(2);
}

const [first, second] = process.argv.slice(2);
if (first === "--manifests") {
  for (const platform of platforms) {
    fs.mkdirSync(platform.folder, { recursive: true });
    fs.writeFileSync(path.join(platform.folder, "package.json"), asJson(platform.manifest));
  }
} else if (first && !first.startsWith("-")) {
  packAll(path.resolve(first), second === "--partial");
} else {
  fail("Usage: node scripts/pack.mjs FOLDER [--partial] | --manifests");
}
