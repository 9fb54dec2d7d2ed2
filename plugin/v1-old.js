// What an opencode 1 needs that takes only Zod types for a tool's arguments, and never calls `dispose`.

/** The oldest version that was seen to need none of this. */
const FIRST_RECENT = "1.15.13";

/** opencode tells a plugin no version, but has this option built into its executable. */
const version = process.execArgv.join(" ").match(/--user-agent=opencode\/(1\.\d+\.\d+)/)?.[1];

export const isOldHost = version !== undefined && version.localeCompare(FIRST_RECENT, "en", { numeric: true }) < 0;

/**
 * As much of a Zod 4 type as those versions use. It accepts anything, since the core checks the arguments.
 * @param {import("../index.js").ToolDefinition["schema"]} schema
 */
export function asZodArguments({ properties, required }) {
  const run = (/** @type {unknown} */ payload) => payload;
  const convert = (/** @type {[string, object]} */ [name, schema]) => {
    const optional = required.includes(name) ? undefined : "optional";
    return [name, { _zod: { def: { type: "any" }, traits: new Set(["$ZodType"]), optin: optional, optout: optional, run, toJSONSchema: () => ({ ...schema }) } }];
  };
  return Object.fromEntries(Object.entries(properties).map(convert));
}
