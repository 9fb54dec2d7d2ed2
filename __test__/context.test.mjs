import fs from "node:fs";
import test from "ava";
import { makeHome, put } from "./support/home.mjs";
import { needs } from "./support/programs.mjs";
import { says } from "./support/sandbox.mjs";

const told = async (session) => (await session.say()).system[0];
const skill = (name, body) => `---\nname: ${name}\ndescription: Use it: for ${name}\n---\n${body}\n`;

test("the context joins the first system message, and stays the same between requests and processes", async (t) => {
  const config = { inject: { template: "In {project_name}/{project_id} at {workdir} on {branch} {other}" }, projects: { items: [{ id: "app", name: "{branch}", description: "Sells\nthings" }] } };
  const home = await makeHome(t, { config, files: { "AGENTS.md": "\uFEFFUse tabs.\r\n中文\r\n", "CLAUDE.md": "Use spaces." } });
  const session = await home.session();
  const { system } = await session.say();
  t.is(system.length, 1);
  for (const wanted of [/^You are opencode\./, "- app ({branch}): Sells things", "switch_project", "register_project"]) says(t, system[0], wanted);
  t.false(system[0].includes(home.main));

  await session.switch();
  const first = await told(session);
  says(t, first, `In {branch}/app at ${session.workdir} on ${session.branch} {other}`);
  says(t, first, "AGENTS.md\nUse tabs.\n中文");
  t.notRegex(first, /Use spaces/);
  await session.run("echo x > x; git add x; git commit -qm x");
  t.is(await told(session), first);
  t.is(await told(await session.resume()), first);
});

test("CLAUDE.md and then CONTEXT.md stand in for AGENTS.md, and each part can be turned off", async (t) => {
  const home = await makeHome(t, { files: { "CLAUDE.md": "second", "CONTEXT.md": "third", ".claude/skills/a/SKILL.md": skill("ship", "") } });
  const [session, unbound] = [await home.bound(), await home.session()];
  says(t, await told(session), /second[^]*- ship: Use it: for ship/);
  await session.run("rm CLAUDE.md");
  says(t, await told(session), "third");
  home.configure({ inject: { agents_md: false, skills: false, list_projects: false } });
  t.notRegex(await told(session), /third|ship/);
  t.is(await told(unbound), "You are opencode.");
  home.configure({ inject: { enabled: false } });
  t.is(await told(session), "You are opencode.");
});

test("instructions and skills that link to a hidden file, or are no file, are not read", async (t) => {
  const home = await makeHome(t, { config: { guard: { deny_paths: ["~/secret"] } } });
  put(home.dir, { "secret/SKILL.md": skill("hush", "hush") });
  const session = await home.bound();
  await home.sh("mkdir -p .claude/skills; ln -s ~/secret .claude/skills/s; ln -s . .claude/skills/loop; mkfifo CLAUDE.md", session.workdir);
  for (const name of ["AGENTS.md", "src/AGENTS.md"]) fs.symlinkSync(`${home.dir}/secret/SKILL.md`, `${session.workdir}/${name}`);
  t.notRegex(await told(session), /hush/);
  t.notRegex(await session.must("read", { filePath: "src/a.txt" }), /hush/);
  t.notRegex(await session.must("skill", { name: "hush" }), /hush/);
});

test("a nested AGENTS.md arrives once, and again after compaction", async (t) => {
  const home = await makeHome(t, { files: { "AGENTS.md": "top", "a/AGENTS.md": "outer", "a/b/CLAUDE.md": "inner", "a/b/f": "" } });
  const session = await home.bound();
  const rules = async () => (await session.must("read", { filePath: "a/b/f" })).match(/^(top|outer|inner)$/gm);
  t.deepEqual(await rules(), ["inner", "outer"]);
  await session.resume();
  t.is(await rules(), null);
  await session.host.ask("emit", { type: "session.compacted", properties: { sessionID: session.id } });
  t.deepEqual(await rules(), ["inner", "outer"]);
});

const RULES = { "rules for skills": { skill: { "*": "allow", "risky-*": "deny" } }, "a rule for all tools": { "*": "deny", skill: { "risky-*": "deny" } } };

for (const [kind, permission] of Object.entries(RULES)) test(`a skill that the agent writes is listed and loads, unless the user's rules deny it (${kind})`, async (t) => {
  const home = await makeHome(t);
  const session = await home.bound({ config: { permission } });
  t.notRegex(await told(session), /skills/);
  put(`${session.workdir}/.opencode/skills`, { "a/SKILL.md": skill("ship", "Tag it.").replaceAll("\n", "\r\n"), "a/run.sh": "", "b/SKILL.md": skill("risky-one", "No.") });
  t.deepEqual((await told(session)).match(/^- [\w-]+/gm), ["- ship"]);
  says(t, await session.must("skill", { name: "ship" }), /Tag it\.[^]*a\/run\.sh/);
  t.notRegex(await session.must("skill", { name: "risky-one" }), /No\./);
  for (const effect of ["deny", "ask"]) {
    home.configure({ permissions: { enabled: true, rules: [{ action: "skill", resource: "ship", effect }] } });
    t.notRegex(await told(session), /- ship/);
    t.notRegex(await session.must("skill", { name: "ship" }), /Tag it/);
  }
});

const AWKWARD = "it's \"quoted\" $HOME `x` \\ ; 中文\nsecond\tline";

async function checkEnvironment(t, home) {
  const session = await home.bound();
  t.notRegex(session.notes, /failed/);
  await session.resume();
  t.is(await session.must("bash", { command: 'printf %s "$AWKWARD"' }), AWKWARD);
  t.is(await session.run("own-tool && git --version >/dev/null"), "own");
}

needs(test, "direnv")("the output of the real direnv reaches every command", async (t) => {
  const files = { ".envrc": 'PATH_add tools\nexport AWKWARD="$(cat value)"\n', value: AWKWARD, "tools/own-tool": "#!/bin/sh\necho own" };
  await checkEnvironment(t, await makeHome(t, { files, name: "my home", config: { worktree: { on_switch: ["direnv allow {{dir}}", "direnv export bash"] } } }));
});

// Debian does not package mise, so CI may skip it.
needs.optional(test, "mise")("the output of the real mise reaches every command", async (t) => {
  const files = { "mise.toml": `[env]\n_.path = ["tools"]\nAWKWARD = ${JSON.stringify(AWKWARD)}\n`, "tools/own-tool": "#!/bin/sh\necho own" };
  const home = await makeHome(t, { files, name: "my home", config: { worktree: { on_switch: ["mise trust -q", "mise env"] } } });
  home.env.MISE_OFFLINE = "1";
  await checkEnvironment(t, home);
});
