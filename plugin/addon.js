// Loads the native addon. The generated index.js is not used here: it is slower, and would load a
// truncated file, which kills the process instead of throwing.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
/** @type {typeof import("node:fs")} */
const fs = require("node:fs");

/** @typedef {typeof import("../index.js")} Addon */

/** Some package managers install both Linux packages, and musl's loader would try glibc's as if it were its own. */
function isMusl() {
  try {
    const loader = `/lib/ld-musl-${process.arch === "arm64" ? "aarch64" : "x86_64"}.so.1`;
    return fs.existsSync(loader) && fs.readFileSync("/proc/self/maps", "latin1").includes("/ld-musl-");
  } catch {
    return false;
  }
}

/** @type {Record<string, string[]>} */
const LIBRARIES = { linux: isMusl() ? ["-musl", "-gnu"] : ["-gnu", "-musl"], win32: ["-msvc"] };

const platforms = (LIBRARIES[process.platform] ?? [""]).map((library) => `${process.platform}-${process.arch}${library}`);

/** The addons for this system, a checkout's own before a platform package's. Each has `bin` beside it. */
export function* addonFiles() {
  for (const name of platforms.flatMap((platform) => [`../opencode-relay.${platform}.node`, `opencode-relay-plugin-${platform}`])) {
    try {
      yield require.resolve(name);
    } catch {
      // It is not installed.
    }
  }
}

export const NO_BINARIES = `there is none for ${platforms[0]}, as after an install with --omit=optional, or from git with --ignore-scripts`;

/** @returns {Addon} */
export function loadAddon() {
  let cause;
  for (const file of addonFiles()) {
    try {
      if (isTruncated(file)) throw new Error("the file is incomplete");
      return require(file);
    } catch (error) {
      cause ??= `${file} is damaged: ${messageOf(error)}`;
    }
  }
  throw new Error(
    `its native addon did not load (${cause ?? NO_BINARIES}). Ask the user to reinstall ` +
      "opencode-relay-plugin, or to run `npm run build` in a checkout of it, and to restart opencode",
  );
}

/**
 * An ELF file ends with its section table. The loaders of macOS and Windows check for themselves.
 * @param {string} file
 */
function isTruncated(file) {
  const [descriptor, header] = [fs.openSync(file, "r"), Buffer.alloc(64)];
  try {
    fs.readSync(descriptor, header, 0, header.length, 0);
    const end = Number(header.readBigUInt64LE(0x28)) + header.readUInt16LE(0x3a) * header.readUInt16LE(0x3c);
    return header.toString("latin1", 1, 4) === "ELF" && end > fs.fstatSync(descriptor).size;
  } finally {
    fs.closeSync(descriptor);
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
