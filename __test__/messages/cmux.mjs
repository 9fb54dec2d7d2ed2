// A stand-in for cmux's command line, over the surfaces in the JSON file that CMUX_SOCKET_PATH names.
// A surface is {workspace, surface, id, type, kind, draft, submitted}; its kind is "opencode", "dialog" or "shell".

import fs from "node:fs";

const file = process.env.CMUX_SOCKET_PATH;
const surfaces = JSON.parse(fs.readFileSync(file, "utf8"));
const args = process.argv.slice(2);
const isJson = args[0] === "--json" && args.shift();
const option = (name) => (args.includes(name) ? args[args.indexOf(name) + 1] : undefined);

function fail(message) {
  console.error(`Error: ${message}`);
  process.exit(1);
}

/** Like cmux, it falls back to the focused surface, which is the first. */
function target() {
  if (!option("--surface")) return surfaces[0];
  const found = surfaces.find((each) => each.surface === option("--surface") && each.workspace === option("--workspace"));
  return found ?? fail("not_found: Surface not found");
}

function type(text) {
  const surface = target();
  for (const key of text.replace(/\\[nr]|\r/g, "\n").replaceAll("\\t", "\t")) {
    if (key === "\n") Object.assign(surface, { submitted: [...surface.submitted, surface.draft], draft: "" });
    else if (key !== "\t") surface.draft += key;
  }
  fs.writeFileSync(file, JSON.stringify(surfaces));
  return `OK ${surface.surface} ${surface.workspace}`;
}

function screen({ kind, draft, submitted }) {
  const prompt = ["  ┃", `  ┃  ${draft}`, "  ┃", "  ┃  Build · model", "  ╹▀▀▀▀▀▀▀▀", "   ~/app    ctrl+p commands    • OpenCode 1.19.5"];
  if (kind === "shell") return ["$ cat secret screenshot.txt", ...prompt, `$ ${draft}`];
  if (kind === "dialog") return ["  ┃", "  ┃  △ Permission required", "  ┃", "  ┃   Allow once   Reject    enter confirm", "  ┃"];
  return [...submitted, "", ...prompt];
}

const json = (value) => (isJson ? JSON.stringify(value) : fail("this stand-in has only the JSON form"));
const verbs = {
  identify() {
    const refs = (surface) => (surface ? { workspace_ref: surface.workspace, surface_ref: surface.surface } : null);
    return JSON.stringify({ caller: refs(surfaces.find(({ id }) => id === process.env.CMUX_SURFACE_ID)), focused: refs(surfaces[0]) });
  },
  "list-workspaces": () => json({ workspaces: [...new Set(surfaces.map(({ workspace }) => workspace))].map((ref, index) => ({ ref, index, title: "" })) }),
  "list-panels"() {
    const within = surfaces.filter(({ workspace }) => workspace === option("--workspace"));
    return json({ surfaces: within.map(({ surface, type }) => ({ ref: surface, type, title: "OC | Some work", focused: false })) });
  },
  "read-screen": () => screen(target()).slice(-(option("--lines") ?? 40)).join("\n"),
  send: () => type(args.slice(args.indexOf("--") + 1).join(" ")),
  "send-key": () => (args.at(-1) === "enter" ? type("\n") : fail("invalid_params: Unknown key")),
};
console.log((verbs[args[0]] ?? (() => fail(`Unknown command: ${args[0]}`)))());
