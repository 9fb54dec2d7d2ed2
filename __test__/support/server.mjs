// A long-lived opencode 2 server on loopback, with a script for each session.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { startModel, textOf } from "./model.mjs";
import { opencode2, prepareOpencode } from "./opencode.mjs";

export async function startServer(t, home, settings) {
  const sessions = [];
  // A request belongs to the session whose mark is in its first prompt.
  function answer(results, request) {
    model.seen.steps.push(answer);
    const prompts = request.messages.filter(({ role }) => role === "user").map(({ content }) => textOf(content));
    const session = sessions.find(({ mark }) => prompts.some((prompt) => prompt.includes(mark)));
    session?.requests.push(request);
    const step = session?.steps.shift() ?? { text: "Done." };
    return typeof step === "function" ? step(results, request) : step;
  }
  const model = await startModel([answer]);
  const password = randomUUID();
  const env = { ...prepareOpencode(home, model.url, settings), OPENCODE_PASSWORD: password };
  const child = spawn(opencode2, ["serve", "--hostname", "127.0.0.1", "--port", "0"], { cwd: home.dir, env, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "exit");
  async function stop(signal = "SIGTERM") {
    child.kill(signal);
    await exited;
  }
  t.teardown(() => stop("SIGKILL").then(model.close));
  const url = await new Promise((resolve, reject) => {
    child.stdout.on("data", (text) => String(text).match(/http:\/\/127\.0\.0\.1:\d+/)?.forEach(resolve));
    exited.then(() => reject(new Error("the server has ended")));
  });

  async function ask(path, body = {}, method = "POST") {
    const headers = { authorization: `Basic ${btoa(`opencode:${password}`)}`, "content-type": "application/json" };
    const response = await fetch(`${url}/api/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path}: ${response.status} ${text}`);
    return text && JSON.parse(text).data;
  }

  async function open(directory = home.dir) {
    const { id } = await ask("session", { location: { directory } });
    const session = {
      id,
      mark: `(${randomUUID().slice(0, 8)})`,
      steps: [],
      requests: [],
      ask: (action, body) => ask(`session/${id}/${action}`, body),
      remove: () => ask(`session/${id}`, {}, "DELETE"),
      idle: () => ask(`experimental/session/${id}/wait`),
      /** What the model was last sent in that role. */
      texts: (wanted) => session.requests.at(-1).messages.filter(({ role }) => role === wanted).map(({ content }) => textOf(content)),
      async begin(steps, text = "Go on") {
        session.steps.push(...steps);
        await session.ask("prompt", { text: `${text} ${session.mark}` });
      },
      /** One whole turn. Returns the results of its calls. */
      async turn(steps, text) {
        const before = session.requests.length && session.texts("tool").length;
        await session.begin(steps, text);
        await session.idle();
        return session.texts("tool").slice(before);
      },
    };
    sessions.push(session);
    return session;
  }
  return { open, stop };
}
