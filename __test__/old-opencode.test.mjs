// What an old opencode 1 needs, in the stand-in host. docs/opencode-versions.md lists the real ones that were run.

import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";

test("an opencode that never calls dispose still publishes and pushes before it exits, and can load the stand-in skill", async (t) => {
  const home = await makeHome(t, { config: { worktree: { end_of_session: "push" } } });
  const load = `process.execArgv.push("--user-agent=opencode/1.3.0"); export default (await import("${packageRoot}/plugin/server.js")).default;`;
  put(home.root, { "old.mjs": load });
  const session = await home.bound({ entry: `${home.root}/old.mjs` });
  const commit = await session.run("git commit -q --allow-empty -m last; git rev-parse HEAD");
  session.host.child.disconnect();
  await session.host.exited;
  t.deepEqual(await Promise.all([home.main, home.origin].map((folder) => home.sh(`git rev-parse ${session.branch}`, folder))), [commit, commit]);
  t.regex(read(`${(await session.host.ready).skills.paths.at(-1)}/worktree-skill/SKILL.md`), /^description: /m);
});
