// A piece of work and the user's edits, in the real opencode with a process for each message.

import test from "ava";
import { cli } from "./support/cli.mjs";
import { makeHome, put, read } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";
import { onBoth, prepareOpencode } from "./support/opencode.mjs";

const call = (tool, args) => ({ tool, args });
const worktree = (action) => call("worktree", { action });
const texts = (run) => run.results.map((result) => result.text);

onBoth(test.serial)("from a chat to a merge", async (t, { runOpencode }) => {
  const home = await makeHome(t, { config: { projects: { items: [{ id: "app", allow_merge: true }] } } });
  const message = (prompt, steps, session) => runOpencode(home, { prompt, steps, session, env: { CC_SESSION_KEY: "wecom:a" } });
  const enter = call("switch_project", { project_id: "app", worktree: "login" });
  const edit = (oldString, newString) => call("edit", { filePath: "src/a.txt", oldString, newString });
  const workdir = `${home.worktrees}/app/login`;

  const { session } = await message("Start on the login", [enter, edit("alpha", "login"), call("bash", { command: "echo form > form.txt" })]);
  await message("Try another way", [edit("login", "worse"), call("bash", { command: "rm form.txt src/b.txt" })], session);
  t.regex(texts(await message("Undo that", [worktree("undo")], session))[0], /^Undid #2 "Try another way": form.txt, src\/a.txt, src\/b.txt/);
  t.deepEqual(["src/a.txt", "src/b.txt", "form.txt"].map((name) => read(`${workdir}/${name}`)), ["login\n", "beta\n", "form\n"]);

  await home.upstream({ "news.txt": "news\n" });
  const renewed = await message("Finish it", [enter, worktree("update"), call("bash", { command: "git add -A && git commit -qm login" }), worktree("merge")]);
  t.regex(renewed.systems[0][0], /worktree login: 2 uncommitted files/);
  t.regex(texts(renewed)[1], /Brought in 1 commit/);
  t.regex(texts(renewed)[3], /^Merged/);
  t.is(await home.sh("git status --porcelain; cat src/a.txt form.txt news.txt"), "login\nform\nnews");
  t.is(renewed.stderr, "");
});

const changes = {
  scripted: call("edit", { filePath: "f.txt", oldString: "begin\nlimit = 1\nend", newString: "begin\nlimit = 2\nend" }),
  "gpt-5": call("apply_patch", { patchText: "*** Begin Patch\n*** Delete File: f.txt\n*** Add File: f.txt\n+limit = 2\n*** End Patch" }),
};
const laterChanges = {
  scripted: (from, to) => call("edit", { filePath: "f.txt", oldString: from, newString: to }),
  "gpt-5": (from, to) => call("apply_patch", { patchText: `*** Begin Patch\n*** Update File: f.txt\n@@\n-${from}\n+${to}\n*** End Patch` }),
};
for (const [modelID, stale] of Object.entries(changes)) {
  onBoth(test.serial)(`the user's edit between two processes survives ${stale.tool}`, async (t, { runOpencode }) => {
    const home = await makeHome(t, { files: { "f.txt": "begin\nlimit = 1\nend\n" } });
    const [look, change] = [call("read", { filePath: "f.txt" }), laterChanges[modelID]];
    const config = { formatter: { stamp: { command: ["sh", "-c", 'echo formatted >> "$0"', "$FILE"], extensions: [".txt"] } } };
    const first = await runOpencode(home, { modelID, steps: [call("switch_project", { project_id: "app" }), look] });
    const { workdir } = JSON.parse(texts(first)[0]);
    put(workdir, { "f.txt": "begin\nlimit = 9\nend\n" });

    const second = await runOpencode(home, { modelID, config, session: first.session, steps: [stale, look, change("begin", "start"), change("end", "stop")] });
    t.regex(JSON.stringify(second.requests[0].messages.at(-1)), /the user has changed: f.txt/);
    t.regex(texts(second)[0], /Someone else has changed[^]*\+limit = 9/);
    t.is(read(`${workdir}/f.txt`), "start\nlimit = 9\nstop\nformatted\nformatted\n");
  });
}

onBoth(test.serial)("watch catches a violation in an opencode without the plugin, and passes a good run", async (t, { command, major }) => {
  const home = await makeHome(t);
  const edit = call("edit", { filePath: "opencode_target.md", oldString: "user", newString: "agent" });
  const tidy = call(major === 1 ? "bash" : "shell", { command: `node -e 'fs.rmSync("opencode_target.md")'` });
  const model = await startModel([edit, { text: "Blindly." }, call("read", { filePath: "opencode_target.md" }), edit, { text: "Carefully." }, tidy, { text: "Tidied." }]);
  t.teardown(model.close);
  const options = { cwd: home.main, env: prepareOpencode(home, model.url, { config: { plugin: [] } }) };
  await cli(home, ["watch", "init"], options);
  put(home.main, { "guard_config.json": JSON.stringify({ opencode_command: command }), "opencode_target.md": "user 1\n" });

  const bad = await cli(home, ["watch", "run", "Edit it"], options);
  t.regex(bad.stdout, /^ACTION GUARD ERROR: opencode_target.md had changed, and `edit` edited it at step 1 before it was read.\nBlindly.\n/);
  t.is(bad.status, 1);
  put(home.main, { "opencode_target.md": "user 2\n" });
  const good = await cli(home, ["watch", "run", "Edit it again"], options);
  t.like(good, { status: 0, stderr: "" });
  t.regex(good.stdout, /^Carefully/);
  t.regex(JSON.stringify(model.seen.requests.at(-1).messages), /Blindly/);
  t.regex((await cli(home, ["watch", "status"], options)).stdout, /None differs/);
  put(home.main, { "opencode_target.md": "user 3\n" });
  t.regex((await cli(home, ["watch", "run", "Tidy up"], options)).stdout, /^ACTION GUARD ERROR: opencode_target.md .*`bash`/);
});
