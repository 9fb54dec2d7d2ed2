// What the tests of messages share.

import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `look` gives something. The limit only ends a test that has failed. */
export async function eventually(look, describe = () => String(look)) {
  for (const started = Date.now(); Date.now() - started < 120_000; await sleep(20)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`never happened: ${await describe()}`);
}

export const comm = (session, action, args) => session.must("agent_comm", { action, ...args });

export const trySend = (from, surface, message, more) => from.call("agent_comm", { action: "send", surface, message, ...more });

/** An idle session with a name, in a process of its own. */
export async function agent(home, name, options) {
  const session = await home.session(options);
  await comm(session, "identify", { name });
  await session.idle();
  return session;
}

const isWake = (session) => (call) => call.method === "session.promptAsync" && call.request.path.id === session.id;

export const wakes = (session) => session.host.clientCalls.filter(isWake(session));

/** Waits until the plugin wakes the session, and begins that turn. Returns its prompt and mode. */
export async function woken(session) {
  const calls = session.host.clientCalls;
  await eventually(() => wakes(session).length);
  const [{ request }] = calls.splice(calls.findIndex(isWake(session)), 1);
  const [text, mode] = [request.body.parts[0].text, request.body.agent];
  await session.say(text, { agent: mode });
  return { text, mode };
}

export const emitPart = (session, part) =>
  session.host.ask("emit", { type: "message.part.updated", properties: { part: { sessionID: session.id, ...part } } });

export const speak = (session, text) => emitPart(session, { type: "text", text, time: { start: 1, end: 2 } });
