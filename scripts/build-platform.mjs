// Builds one platform package in npm/: `node scripts/build-platform.mjs TARGET`. Linux targets need cargo-zigbuild.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { root } from "./dependencies.mjs";
import { platforms } from "./platforms.mjs";

const OLDEST_GLIBC = "2.17";
/** @type {Record<string, string>} */
const FLAGS = {
  // A library cannot hold its own musl. zig still links the executables statically.
  musl: "-C target-feature=-crt-static",
  // This spares users the Visual C++ runtime.
  msvc: "-C target-feature=+crt-static",
};

const platform = platforms.find(({ target }) => target === process.argv[2]);
if (!platform) {
  console.error(`Give one of these targets: ${platforms.map(({ target }) => target).join(", ")}`);
  process.exit(2);
}
const { target, os, addon, programs, folder } = platform;

/** Returns the folder with the results. @param {string} target @param {string[]} packages */
function build(target, packages) {
  const flags = FLAGS[target.split("-")[3]] ?? "";
  const command = os === process.platform && os !== "linux" ? "build" : "zigbuild";
  const versioned = target.endsWith("-gnu") ? `${target}.${OLDEST_GLIBC}` : target;
  const env = { ...process.env, RUSTFLAGS: `${process.env.RUSTFLAGS ?? ""} ${flags}`.trim() };
  const args = [command, "--release", "--locked", "--target", versioned, ...packages.flatMap((name) => ["-p", name])];
  execFileSync("cargo", args, { cwd: root, env, stdio: "inherit" });
  return path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", target, "release");
}

/** @param {string} from @param {string} name */
function place(from, name) {
  fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
  fs.copyFileSync(from, path.join(folder, name));
}

const built = build(target, ["relay-addon", "relay-cli"]);
place(path.join(built, { darwin: "librelay_addon.dylib", win32: "relay_addon.dll" }[os] ?? "librelay_addon.so"), addon);

const [command, launcher] = programs;
place(path.join(built, path.basename(command)), command);
// Static, as in a checkout's build. zig can do that only with musl.
if (launcher) place(path.join(build(target.replace(/-gnu$/, "-musl"), ["relay-sandbox"]), path.basename(launcher)), launcher);
