// What a plugin that could not start says, on any opencode. None of it needs the addon.

import { messageOf } from "./addon.js";

/** @param {unknown} cause */
export const refusal = (cause) => new Error(`opencode-relay could not start, so tools are refused: ${messageOf(cause)}.`);

/** Taking a subagent for a root session would leave it unbound. */
export const lookUpFailure = () => new Error("opencode-relay could not look this session up. Try again.");

/** @param {unknown} cause */
export function refusing(cause) {
  const refuse = async () => {
    throw refusal(cause);
  };
  const names = ["list_project", "switch_project", "register_project", "leave_project", "cleanup_worktrees", "worktree", "agent_comm"];
  return {
    refuse,
    tools: names.map((name) => ({ name, description: "Unavailable; says why.", execute: refuse })),
    context: `${refusal(cause).message} Tell the user.`,
  };
}
