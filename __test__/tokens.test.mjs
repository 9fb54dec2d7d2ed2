// What the plugin adds to every model request. docs/tools.md has the figures, which this test prints.

import test from "ava";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { makeHome } from "./support/home.mjs";
import { textOf } from "./support/model.mjs";
import { runOpencode } from "./support/opencode.mjs";

const BUDGET = 1200;
const PROJECTS = ["app", "api-server", "billing", "docs-site", "infra", "mobile-client", "search", "shared-ui", "web", "worker"];

const toolsOf = (request) => request.tools.map((tool) => tool.function.name);
const systemOf = (request) => request.messages.filter(({ role }) => role === "system").map(({ content }) => textOf(content)).join("\n");

/** Against a request without the plugin, so that a new tool, or text in a new place, cannot go uncounted. */
function added(request, plain) {
  const more = (part) => countTokens(part(request)) - countTokens(part(plain));
  return { tools: more(({ tools }) => JSON.stringify(tools)), context: more(systemOf) };
}

test("with ten projects, the plugin adds under 1,200 tokens to a request, bound or not", async (t) => {
  const home = await makeHome(t);
  for (const id of PROJECTS.slice(1)) await home.repo(`${home.workspace}/${id}`);
  const [plain] = (await runOpencode(home, { config: { plugin: [] } })).requests;
  const [unbound, bound] = (await runOpencode(home, { steps: [{ tool: "switch_project", args: { project_id: "app" } }] })).requests;

  t.false(toolsOf(plain).includes("switch_project"));
  t.deepEqual(PROJECTS.filter((id) => !systemOf(unbound).includes(`\n- ${id}\n`)), []);
  t.true(systemOf(bound).includes(`${home.worktrees}/app/`));
  for (const [state, request] of Object.entries({ unbound, bound })) {
    const { tools, context } = added(request, plain);
    t.log(`${state}: ${tools} for ${request.tools.length - plain.tools.length} tools + ${context} of context = ${tools + context}`);
    t.true(tools > 0 && context > 0 && tools + context < BUDGET, state);
  }
});
