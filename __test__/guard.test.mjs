import fs from "node:fs";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { declined, says } from "./support/sandbox.mjs";

const patch = (...lines) => ["*** Begin Patch", ...lines, "*** End Patch"].join("\n");
const write = (session, filePath) => session.call("write", { filePath, content: "x" });

/** The commands whose verdict is not `wanted`. None of them is run. */
async function otherThan(wanted, session, commands) {
  const { shell } = await session.host.ready;
  const judge = (command) => session.host.api("guard", { sessionId: session.id, shell, tool: "bash", args: { command } });
  const verdicts = await Promise.all(commands.map(judge));
  return commands.filter((_, index) => verdicts[index].decision !== wanted);
}

test("relative and ~ paths, and a missing folder, are mended", async (t) => {
  const home = await makeHome(t, { name: "my hôme" });
  const session = await home.bound();
  const { workdir } = session;
  const mended = async (tool, args) => (await session.call(tool, args)).args;
  t.like(await mended("read", { filePath: "src/../README.md" }), { filePath: `${workdir}/README.md` });
  t.like(await mended("lsp", { filePath: workdir.replace(home.dir, "~") }), { filePath: workdir });
  t.like(await mended("glob", { pattern: "*" }), { path: workdir });
  t.like(await mended("grep", { pattern: "a", path: "src" }), { path: `${workdir}/src` });
  t.like(await mended("bash", { command: "true" }), { command: "true", workdir });
  t.like(await mended("bash", { command: "true", workdir: "src" }), { workdir: `${workdir}/src` });
  const lines = (top) => [`*** Add File: ${top}新 file`, "+*** Add File: text", `*** Update File: ${top}src/a.txt`, `*** Move to: ${top}c.txt`];
  await session.must("read", { filePath: "src/a.txt" });
  t.like(await mended("apply_patch", { patchText: patch(...lines("")) }), { patchText: patch(...lines(`${workdir}/`)) });
});

test("every tool is refused a main copy, and told the matching path", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  fs.symlinkSync(home.main, `${session.workdir}/link`);
  for (const top of [home.main, "~/workspace/app", "../../../../workspace/app", "link"]) {
    const filePath = `${top}/src`;
    const calls = [
      ...["read", "write", "edit", "lsp"].map((tool) => [tool, { filePath }]),
      ...["glob", "grep"].map((tool) => [tool, { pattern: "a", path: filePath }]),
      ...["Add File", "Update File", "Delete File", "Move to"].map((header) => ["apply_patch", { patchText: patch(`*** ${header}: ${filePath}`) }]),
      ["bash", { command: "true", workdir: filePath }],
      // opencode ends a mention at a second `..`.
      ...(top.startsWith("..") ? [] : [["task", { prompt: `Look at @${filePath}` }]]),
    ];
    for (const [tool, args] of calls) declined(t, await session.call(tool, args), `Use ${session.workdir}/src instead`);
  }
});

test("a bound session writes only to its own and the open places", async (t) => {
  const home = await makeHome(t, { config: { guard: { allow_dirs: ["~/notes", "~/workspace"] } } });
  const [session, other] = [await home.bound(), await home.bound()];
  fs.symlinkSync(`${home.dir}/none`, `${session.workdir}/dangling`);
  const refused = [
    ["~/loose", "guard.allow_dirs"],
    ["dangling", "leads to"],
    [`${session.workdir}-twin/x`, "not in this session's worktree"],
    [`${other.workdir}/x`, "not in this session's worktree"],
    ["~/workspace/new/x", "in the workspace"],
    ["~/.ssh/config", "protected"],
    ["~/.cache/opencode/x", "protected folder"],
    [home.configFile, "the plugin's configuration"],
    [`${home.state}/x`, "hidden"],
    [".git", "ties the worktree"],
  ];
  for (const [filePath, wanted] of refused) declined(t, await write(session, filePath), wanted);
  for (const filePath of ["a/b/c", "~/notes/x", `${home.tmp}/x`, "~/.cache/tool/x"]) t.is((await write(session, filePath)).status, "ran", filePath);
  put(home.dir, { ".cc-connect/attachments/a.txt": "handed over", "diary.txt": "" });
  says(t, await session.must("read", { filePath: "~/.cc-connect/attachments/a.txt" }), "handed over");
  declined(t, await session.call("read", { filePath: "~/diary.txt" }), "outside this session's worktree");
});

test("an unbound session works in HOME, but not in what is protected", async (t) => {
  const home = await makeHome(t);
  const [bound, session] = [await home.bound(), await home.session()];
  for (const filePath of ["notes/x", "~/.bashrc"]) t.is((await write(session, filePath)).status, "ran");
  declined(t, await session.call("read", { filePath: "workspace/app/README.md" }), "Call switch_project with `app`");
  for (const filePath of [`${bound.workdir}/x`, "workspace/x", ".config/opencode/opencode.json", "opencode.json", home.configFile]) {
    t.is((await write(session, filePath)).status, "refused", filePath);
  }
});

test("deny_paths and allow_paths are globs, and a search or a listing shows nothing hidden", async (t) => {
  const guard = { deny_paths: ["**/.env*", "**/*.secret", "~/keys/*.pem"], allow_paths: ["**/.env.example", "~/workspace/app/shared"] };
  const home = await makeHome(t, { config: { guard } });
  const session = await home.bound();
  const { workdir } = session;
  put(workdir, { "api/.env": "KEY=hush", "api/.env.example": "KEY=" });
  fs.symlinkSync("api/.env", `${workdir}/alias`);
  for (const filePath of ["api/.env", "alias", "~/keys/a.pem"]) declined(t, await session.call("read", { filePath }), "guard.deny_paths");
  declined(t, await session.bash("cat api/.env"), "guard.deny_paths");
  await session.must("read", { filePath: "api/.env.example" });
  declined(t, await write(session, `${home.main}/.env.example`), "main copy");
  t.is((await write(session, `${home.main}/shared/x`)).status, "ran");
  const answer = `Found 2 matches\n${workdir}/api/.env:\n  Line 1: KEY=hush\n\n${workdir}/api/.env.example:\n  Line 1: KEY=`;
  t.is(await session.must("grep", { pattern: "KEY", answer }), `Found 1 matches\n${workdir}/api/.env.example:\n  Line 1: KEY=`);
  t.is(await session.must("glob", { pattern: "**", answer: `${workdir}/api/.env` }), "No files found");
  put(workdir, { "api/(admin).secret": "", "api/<b>.secret": "" });
  t.is(await session.must("read", { filePath: "api" }), ".env.example");
});

test("a command is refused for where it plainly goes, and never for what it mentions", async (t) => {
  const home = await makeHome(t);
  const { main } = home;
  const session = await home.bound();
  const plain = ["cd", "cd ..", "cd /etc", "cd src && cd ../..", "pushd ~", 'echo "$(cd /etc; ls)"', `echo x > ${main}/a`, `git -C ${main} status`,
    `cp README.md ${main}`, `sed -i s/a/b/ ${main}/README.md`, `M=${main}; rm -r "$M/src"`, `bash -c 'cat ~/workspace/app/README.md'`, "rm -rf ~"];
  t.deepEqual(await otherThan("deny", session, plain), []);
  const ordinary = ["cd src && cd ..", "(cd src); cd src", "cd src; cd -", "cd /tmp", "echo ci/cd", `echo 'cd ${main}'`, `git commit -m "not in ${main}"`,
    `grep -rn ${main} .`, `cat <<'E'\ncd /etc\nE`, `true # > ${main}/a`, "cat /etc/os-release", 'cd "$(git rev-parse --show-toplevel)"'];
  t.deepEqual(await otherThan("allow", session, ordinary), []);
});

test("in a shared git directory, plain changes to the user's refs, stash and config are refused", async (t) => {
  const home = await makeHome(t, { config: { worktree: { git_dir: "shared" } } });
  await home.sh("GIT_COMMITTER_DATE='2020-01-01 00:00' git branch mine; git tag v1; echo x >> README.md; git stash -q");
  const session = await home.bound();
  const harmful = ["git branch -D mine", "git checkout mine", "git stash clear", "git stash pop", "git tag -d v1", "git config user.name x", "git remote remove origin"];
  t.deepEqual(await otherThan("deny", session, harmful), []);
  const ordinary = ["git checkout -b new", "git checkout mine -- README.md", "git stash && git stash pop", "git config user.name", "git rebase mine", "git branch -m better"];
  t.deepEqual(await otherThan("allow", session, ordinary), []);
});

test("another plugin's tool is refused only a path in a main copy or a hidden place", async (t) => {
  const home = await makeHome(t, { config: { guard: { deny_paths: ["~/secret"] } } });
  const session = await home.bound();
  for (const args of [{}, { path: "/etc/hosts" }, { content: home.main }, { query: `what is ${home.main}` }, { owner: "o", path: "workspace/app" }]) {
    t.like(await session.call("mcp_tool", args), { status: "ran", args });
  }
  for (const args of [{ path: home.main }, { edits: [{ target: `${home.main}/a` }] }, { uri: `file://${home.main}` }, { files: ["~/secret/k"] }]) {
    t.is((await session.call("mcp_tool", args)).status, "refused", JSON.stringify(args));
  }
});

test("a damaged state file never frees a session, and a switch recovers", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  await session.run("echo work > kept");
  for (const damage of ["", '{"project_id', "null", "{}", "\0\0\0"]) {
    put(home.state, { [`${session.name}.json`]: damage });
    declined(t, await write(session, "~/loose"), "switch_project");
    declined(t, await session.bash("touch ~/loose"), "switch_project");
    await session.switch();
    t.is(await session.run("cat kept"), "work");
  }
  t.is(read(`${home.dir}/loose`), undefined);
});
