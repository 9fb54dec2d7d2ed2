// The API with require(): `node ask-guard.cjs PROJECT FILE` makes a worktree, and asks the guard about writing FILE.

const { guard, switchProject } = require("opencode-relay-plugin");

const [projectId, filePath] = process.argv.slice(2);
const sessionId = "example";

switchProject({ sessionId, projectId });
const verdict = guard({ sessionId, tool: "write", args: { filePath, content: "" } });
console.log(verdict.decision === "deny" ? `Refused: ${verdict.reason}` : `Allowed: ${verdict.changes.filePath ?? filePath}`);
