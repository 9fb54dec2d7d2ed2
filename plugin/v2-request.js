// The tool results in a request of opencode 2's.

import { subjectOf, textIn } from "./relay.js";

/** @typedef {import("@opencode/plugin/promise/session").SessionContext} Request */
/** @typedef {Extract<Request["messages"][number]["content"][number], {type: "tool-result"}>["result"]} Result */

/** @param {import("./relay.js").Relay} relay @param {Request} request */
export async function replaceRepeats(relay, request) {
  /** @type {Map<string, {subject?: string, step: number}>} */
  const calls = new Map();
  /** @type {import("../index.js").SentResult[]} */
  const results = [];
  for (const [step, { content }] of request.messages.entries()) {
    for (const part of content) {
      if (part.type === "tool-call") calls.set(part.id, { subject: subjectOf(part.input), step });
      if (part.type !== "tool-result") continue;
      const [output, remark] = textsOf(part.result);
      results.push({ tool: part.name, step, ...calls.get(part.id), output, remark, isError: part.result.type === "error" });
    }
  }
  const texts = (await relay.withoutRepeats(request.sessionID, results)).values();
  request.messages = request.messages.map((message) => {
    if (!message.content.some(({ type }) => type === "tool-result")) return message;
    const content = message.content.map((part) => (part.type === "tool-result" ? { ...part, result: withText(part.result, texts.next().value) } : part));
    return /** @type {typeof message} */ ({ ...message, content });
  });
}

/** @param {Result} result */
function textsOf({ type, value }) {
  if (type === "content") return value.map((part) => (part.type === "text" ? part.text : undefined));
  return type === "text" ? [textIn(value)] : [];
}

/** @param {Result} result @param {string | null | undefined} text @returns {Result} */
function withText(result, text) {
  if (!text) return result;
  return result.type === "content" ? { ...result, value: [{ type: "text", text }, ...result.value.slice(1)] } : { ...result, value: text };
}
