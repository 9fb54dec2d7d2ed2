// The tool results in a request of opencode 1's.

import { subjectOf } from "./relay.js";

/** @typedef {Parameters<NonNullable<import("@opencode-ai/plugin").Hooks["experimental.chat.messages.transform"]>>[1]["messages"]} Messages */

/** Parts are replaced, not changed, as the host may hold on to them. @param {import("./relay.js").Relay} relay @param {string} id @param {Messages} messages */
export async function replaceRepeats(relay, id, messages) {
  const found = messages.flatMap(({ info, parts }, step) => {
    // The host leaves out a message that failed, unless it was interrupted.
    const isSent = info.role === "assistant" && (!info.error || info.error.name === "MessageAbortedError");
    return isSent ? parts.flatMap((part, index) => (part.type === "tool" ? [{ part, parts, index, step }] : [])) : [];
  });
  const results = found.map(({ part: { tool, state }, step }) => {
    // A pruned result still has its text here, but is sent without.
    const output = state.status === "completed" && !state.time?.compacted ? state.output : undefined;
    return { tool, subject: subjectOf(state.input), output, isError: state.status === "error", step };
  });
  for (const [at, output] of (await relay.withoutRepeats(id, results)).entries()) {
    const { part, parts, index } = found[at];
    if (output && part.state.status === "completed") parts[index] = { ...part, state: { ...part.state, output } };
  }
}
