// Loads the native addon. The generated index.js is not used here: it is slower, and would load a
// truncated file, which kills the process instead of throwing.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
/** @type {typeof import("node:fs")} */
const fs = require("node:fs");

/** @typedef {typeof import("../index.js")} Addon */

/** @type {Record<string, string[]>} */
const LIBRARIES = { linux: ["-gnu", "-musl"], win32: ["-msvc"] };

/** @returns {Addon} */
export function loadAddon() {
  const platforms = (LIBRARIES[process.platform] ?? [""]).map((library) => `${process.platform}-${process.arch}${library}`);
  let cause;
  for (const name of platforms.flatMap((platform) => [`../opencode-relay.${platform}.node`, `opencode-relay-plugin-${platform}`])) {
    let file;
    try {
      file = require.resolve(name);
      if (isTruncated(file)) throw new Error("the file is incomplete");
      return require(file);
    } catch (error) {
      if (file) cause ??= `${file} is damaged: ${messageOf(error)}`;
    }
  }
  throw new Error(
    `its native addon did not load (${cause ?? `there is none for ${platforms[0]}`}). Ask the user to reinstall ` +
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
