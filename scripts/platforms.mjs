// The platform packages, as they follow from `napi.targets` in package.json.

import fs from "node:fs";
import path from "node:path";
import { root } from "./dependencies.mjs";

export const manifest = JSON.parse(fs.readFileSync(path.join(root, "package.json"), "utf8"));

/** @param {string} target a Rust target */
function platformOf(target) {
  const [processor, , system, library] = target.split("-");
  const [os, cpu] = [system === "windows" ? "win32" : system, processor === "aarch64" ? "arm64" : "x64"];
  const id = [os, cpu, library].filter(Boolean).join("-");
  const addon = `${manifest.napi.binaryName}.${id}.node`;
  // Windows has no sandbox, and so no launcher.
  const programs = os === "win32" ? ["bin/opencode-relay.exe"] : ["bin/opencode-relay", "bin/opencode-relay-shell"];
  const own = {
    name: `${manifest.name}-${id}`,
    version: manifest.version,
    description: `The addon and the executables of ${manifest.name} for ${id}`,
    license: manifest.license,
    ...(manifest.repository && { repository: manifest.repository }),
    os: [os],
    cpu: [cpu],
    ...(os === "linux" && { libc: [library === "gnu" ? "glibc" : library] }),
    engines: manifest.engines,
    main: addon,
    files: [addon, ...programs],
    // Yarn would keep the executables in a zip file.
    preferUnplugged: true,
  };
  return { target, id, os, library, addon, programs, manifest: own, folder: path.join(root, "npm", id) };
}

/** @typedef {ReturnType<typeof platformOf>} Platform */
/** @type {Platform[]} */
export const platforms = manifest.napi.targets.map(platformOf);

/** @param {unknown} value */
export const asJson = (value) => `${JSON.stringify(value, null, 2)}\n`;
