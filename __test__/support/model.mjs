// A scripted model behind an OpenAI-style endpoint on loopback.

import http from "node:http";

export const textOf = (content) => (Array.isArray(content) ? content.map((part) => part.text ?? "").join("\n") : (content ?? ""));

const V2_TOOLS = { bash: "shell", apply_patch: "patch", task: "subagent" };
const V2_ARGUMENTS = {
  ...Object.fromEntries(["read", "write", "edit"].map((tool) => [tool, { filePath: "path" }])),
  skill: { name: "id" },
  task: { subagent_type: "agent", task_id: "sessionID" },
};

/** Steps are written with opencode 1's names. Like a real model, this one uses those that it is offered. */
function asOffered({ tools = [] }, tool, args) {
  const isV2 = tools.some(({ function: offered }) => offered.name === "read" && offered.parameters.properties.path);
  const renamed = Object.entries(args).map(([key, value]) => [V2_ARGUMENTS[tool]?.[key] ?? key, value]);
  return isV2 ? { name: V2_TOOLS[tool] ?? tool, arguments: JSON.stringify(Object.fromEntries(renamed)) } : { name: tool, arguments: JSON.stringify(args) };
}

/** opencode 2 wraps a failed call's message in JSON. */
const unwrapped = (text) => (text.startsWith('{"error":{"type":') ? JSON.parse(text).error.message : text);

/**
 * Each step answers one request: `{tool, args}`, a list of those, `{text}`, or a function of the results
 * so far and the request. A subagent's requests take steps too. After the last step the model says "Done."
 */
export async function startModel(steps) {
  const seen = { results: [], requests: [], steps: [...steps] };
  const pending = new Map();
  let failure;

  async function answer(request) {
    if (!request.tools?.length && /\btitle\b/i.test(textOf(request.messages[0].content).slice(0, 400))) return { content: "A session" };
    seen.requests.push(request);
    for (const { tool_call_id: id, content } of request.messages) {
      if (pending.has(id)) seen.results.push({ ...pending.get(id), text: unwrapped(textOf(content)) });
      pending.delete(id);
    }
    const next = seen.steps.shift() ?? { text: "Done." };
    const step = typeof next === "function" ? await next(seen.results, request) : next;
    if (step.text !== undefined) return { content: step.text };
    const toCall = ({ tool, args = {} }, index) => {
      const id = `call_${crypto.randomUUID().slice(0, 8)}`;
      pending.set(id, { tool, args });
      return { index, id, type: "function", function: asOffered(request, tool, args) };
    };
    return { tool_calls: [step].flat().map(toCall) };
  }

  const server = http.createServer(async (request, response) => {
    if (request.url !== "/v1/chat/completions") return response.writeHead(404).end();
    try {
      const delta = await answer(JSON.parse(Buffer.concat(await request.toArray()).toString()));
      const end = { delta: {}, finish_reason: delta.tool_calls ? "tool_calls" : "stop" };
      const events = [{ delta: { role: "assistant", ...delta } }, end].map((choice) => JSON.stringify({ choices: [{ index: 0, ...choice }] }));
      response.writeHead(200, { "content-type": "text/event-stream" }).end([...events, "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));
    } catch (error) {
      if (request.complete) failure ??= error;
      // opencode would retry after a 5xx.
      response.writeHead(400).end(JSON.stringify({ error: { message: String(error) } }));
    }
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));

  /** Rethrows what a step threw. */
  function close() {
    server.close();
    server.closeAllConnections();
    if (failure) throw failure;
  }
  return { url: `http://127.0.0.1:${server.address().port}`, seen, close };
}
