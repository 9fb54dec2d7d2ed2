import test from "ava";
import { makeHome } from "./support/home.mjs";
import { declined, says } from "./support/sandbox.mjs";

test("a subagent has its root's worktree, guard, context and environment, also nested and in a new process", async (t) => {
  const home = await makeHome(t, { files: { "AGENTS.md": "Use tabs." }, config: { worktree: { on_switch: "echo STAGE=test" } } });
  const root = await home.bound();
  const child = await root.host.session(root);
  const grandchild = await root.host.session(child);
  async function check(session) {
    says(t, (await session.say()).system[0], "Use tabs.");
    t.is(await session.run("echo $PWD $STAGE"), `${root.workdir} test`);
    declined(t, await session.call("write", { filePath: "~/loose", content: "" }), "outside this session's worktree");
  }
  await check(child);
  await check(grandchild);
  await check(await grandchild.resume());
});

test("the parent cannot switch or leave while a subagent runs, and can once it ends or its process dies", async (t) => {
  const home = await makeHome(t);
  const root = await home.bound();
  const ends = [[root.host, (child) => child.idle()], [await home.start(), (child) => child.host.kill()]];
  for (const [host, end] of ends) {
    const child = await host.session(root);
    await child.say();
    declined(t, await root.call("switch_project", { project_id: "app" }), "a subagent is still at work");
    declined(t, await root.call("leave_project"), "a subagent is still at work");
    await end(child);
    await root.must("leave_project");
    await root.switch();
  }
});
