import fs from "node:fs";
import test from "ava";
import { makeHome } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";
import { says } from "./support/sandbox.mjs";

test("require() gives synchronous functions that need no host", async (t) => {
  const home = await makeHome(t);
  fs.mkdirSync(`${home.dir}/node_modules`);
  fs.symlinkSync(packageRoot, `${home.dir}/node_modules/opencode-relay-plugin`);
  const script = `
    const { guard, inject, switchProject, leaveProject, listProjects } = require("opencode-relay-plugin");
    const session = { sessionId: "ses_1" };
    console.log(JSON.stringify({
      projects: listProjects(),
      switched: switchProject({ ...session, projectId: "app" }),
      mended: guard({ ...session, tool: "read", args: { filePath: "README.md" } }),
      refused: guard({ ...session, tool: "read", args: { filePath: "~/workspace/app/README.md" } }),
      context: inject(session).text,
      left: leaveProject(session),
    }));`;
  const got = JSON.parse(await home.sh(`node -e '${script}' 2>&1`, home.dir));
  const workdir = `${home.worktrees}/app/ses1`;
  t.deepEqual(got.projects, [{ id: "app", name: "app", worktrees: [] }]);
  t.like(got.switched, { workdir, projectId: "app", projectName: "app", branch: "opencode/ses1" });
  t.deepEqual(got.mended, { decision: "allow", changes: { filePath: `${workdir}/README.md` } });
  t.is(got.refused.decision, "deny");
  says(t, got.refused.reason, `Use ${workdir}/README.md`);
  says(t, got.context, workdir);
  t.like(got.left, { leftProject: "app", workdirPreserved: workdir, branchPreserved: "opencode/ses1" });
});

test("an error has a code, a cause and a next step", async (t) => {
  const home = await makeHome(t);
  const host = await home.start();
  const call = { sessionId: "s", projectId: "app" };
  const fails = (name, argument, code, message) => t.throwsAsync(host.api(name, argument), { code, message });
  await fails("switchProject", { ...call, projectId: "ap" }, "INPUT", /The nearest is `app`/);
  await fails("switchProject", { ...call, sessionId: "../" }, "INPUT", /session id needs/);
  await fails("switchProject", { ...call, sessionId: "projects" }, "INPUT", /session id needs/);
  await fails("switchProject", { ...call, rootSessionId: "parent" }, "INPUT", /a subagent cannot/);
  await fails("switchProject", { ...call, directory: "/usr" }, "INPUT", /outside general.home/);
  await fails("runTool", { sessionId: "s", tool: "nothing" }, "INPUT", /no tool "nothing"/);
  home.configure("[guard");
  await fails("switchProject", call, "CONFIG", /config.toml: line 1/);
  t.like(await host.api("guard", { sessionId: "s", tool: "bash", args: { command: "true" } }), { decision: "deny" });
});

test("arguments of any shape give a verdict or an exception, and never harm the process", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  for (const name of ["guard", "inject", "switchProject", "registerProject", "afterTool", "shellEnvironment"]) {
    for (const argument of [undefined, null, 7, "text", {}, { sessionId: 7 }]) await t.throwsAsync(session.host.api(name, argument));
  }
  const deep = Array.from({ length: 500 }).reduce((inner) => ({ inner }), "/");
  const values = [null, 7, [], deep, "", "a\0b", "\ud800", "x/".repeat(100_000), "$(".repeat(50_000)];
  for (const tool of ["read", "write", "apply_patch", "glob", "grep", "bash", "task", "skill", "other"]) {
    for (const value of values) {
      const args = Object.fromEntries(["filePath", "patchText", "path", "pattern", "command", "prompt", "name"].map((key) => [key, value]));
      t.regex((await session.host.api("guard", { sessionId: session.id, tool, args })).decision, /^(allow|deny)$/);
    }
  }
  t.is(await session.run("echo alive"), "alive");
  t.is(session.host.printed, "");
});

test("the types give the session's fields to every argument that takes them", (t) => {
  const sources = fs.readdirSync(`${packageRoot}/src`).map((name) => fs.readFileSync(`${packageRoot}/src/${name}`, "utf8"));
  const taken = [...sources.join("").matchAll(/^session_call!\((optional )?(\w+)/gm)].filter(([, , name]) => name !== "Session");
  const wanted = taken.map(([, optional, name]) => `${name} extends ${optional ? "Partial<Session>" : "Session"}`);
  const declared = fs.readFileSync(`${packageRoot}/index.d.ts`, "utf8").match(/\w+ extends (Partial<Session>|Session)/g);
  t.deepEqual(declared.sort(), wanted.sort());
});
