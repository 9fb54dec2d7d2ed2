// Builds the addon, its loader and types, and the executables, in release mode.
// With --debug the addon and the command are built without optimisation, which is much quicker.
// With --if-needed, as npm's `prepare`, nothing is done if they were built from these very sources.

import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { installDependencies, root } from "./dependencies.mjs";

/** @param {string} program @param {string[]} args */
const run = (program, args) => execFileSync(program, args, { cwd: root, stdio: ["ignore", 2, 2] });

/** @param {string} name the executable, as cargo built it @param {string} folder its profile's */
function install(name, folder) {
  const file = name + (process.platform === "win32" ? ".exe" : "");
  const built = path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", folder, file);
  const target = path.join(root, "bin", file);
  fs.mkdirSync(path.dirname(target), { recursive: true });
  // Renamed into place, since a running opencode may start it at any moment.
  fs.copyFileSync(built, `${target}.new`);
  fs.renameSync(`${target}.new`, target);
}

/** @param {string} name @returns {string[]} */
function filesIn(name) {
  const isFolder = fs.statSync(path.join(root, name)).isDirectory();
  return isFolder ? fs.readdirSync(path.join(root, name)).sort().flatMap((inner) => filesIn(`${name}/${inner}`)) : [name];
}

/** Of contents, since git and npm do not keep times. */
function fingerprint() {
  const hash = createHash("sha256").update(`${process.platform}-${process.arch}`);
  for (const name of ["Cargo.toml", "Cargo.lock", "build.rs", "config.schema.json", "src", "crates"].flatMap(filesIn)) {
    hash.update(name).update(fs.readFileSync(path.join(root, name)));
  }
  return hash.digest("hex");
}

const [stamp, sources] = [path.join(root, ".build-stamp"), fingerprint()];
const hasOutputs = fs.existsSync(path.join(root, "bin")) && fs.readdirSync(root).some((name) => name.endsWith(".node"));
if (process.argv.includes("--if-needed") && hasOutputs && fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === sources) process.exit(0);
if (spawnSync("cargo", ["--version"]).status !== 0) {
  console.error("opencode-relay-plugin is built from source here, which needs Rust 1.94 or later (https://rustup.rs) and a C compiler.");
  process.exit(1);
}

fs.rmSync(stamp, { force: true });
installDependencies();
const profile = process.argv.includes("--debug") ? [] : ["--release"];
run(process.execPath, [path.join(root, "node_modules/@napi-rs/cli/dist/cli.js"), "build", "--platform", "--no-const-enum", ...profile]);
// That has built the whole workspace, in a folder named after the target.
const target = process.env.CARGO_BUILD_TARGET ?? /^host: (\S+)/m.exec(execFileSync("rustc", ["-vV"], { encoding: "utf8" }))?.[1];
install("opencode-relay", `${target}/${profile.length ? "release" : "debug"}`);

// The launcher starts before every command. Linked statically it starts faster, and ignores LD_PRELOAD.
const linking = process.platform === "linux" ? ["--", "-C", "target-feature=+crt-static"] : [];
run("cargo", ["rustc", "--release", "-p", "relay-sandbox", "--bin", "opencode-relay-shell", ...linking]);
install("opencode-relay-shell", path.join(process.env.CARGO_BUILD_TARGET ?? "", "release"));
// A debug build is not one to pack.
if (profile.length) fs.writeFileSync(stamp, sources);
