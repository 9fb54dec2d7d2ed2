// Rewrites config.schema.json. The test that would find it out of date is its generator.

import { execFileSync } from "node:child_process";
import { root } from "./dependencies.mjs";

const env = { ...process.env, UPDATE_SCHEMA: "1" };
execFileSync("cargo", ["test", "-p", "relay-core", "the_shipped_schema_is_current"], { cwd: root, env, stdio: "inherit" });
