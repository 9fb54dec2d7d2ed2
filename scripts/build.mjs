// Builds the addon, its loader and types, and the executables, in release mode.
// With --debug the addon and the command are built without optimisation, which is much quicker.

import { execFileSync } from "node:child_process";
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

installDependencies();
const profile = process.argv.includes("--debug") ? [] : ["--release"];
run(process.execPath, [path.join(root, "node_modules/@napi-rs/cli/dist/cli.js"), "build", "--platform", "--no-const-enum", ...profile]);
run("cargo", ["build", "-p", "relay-cli", ...profile]);
install("opencode-relay", profile.length ? "release" : "debug");

// The launcher starts before every command. Linked statically it starts faster, and ignores LD_PRELOAD.
const linking = process.platform === "linux" ? ["--", "-C", "target-feature=+crt-static"] : [];
run("cargo", ["rustc", "--release", "-p", "relay-shell", "--bin", "opencode-relay-shell", ...linking]);
install("opencode-relay-shell", "release");
