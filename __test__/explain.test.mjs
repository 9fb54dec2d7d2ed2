import fs from "node:fs";
import test from "ava";
import { cli } from "./support/cli.mjs";
import { makeHome, put, tree } from "./support/home.mjs";

const explain = async (home, args, options) => JSON.parse((await cli(home, ["explain", "--json", ...args], options)).stdout);
const verdicts = ({ calls }) => calls.map(({ tool, allowed, rule }) => `${tool} ${allowed ? "allowed" : "refused"} by ${rule.name}`).join(", ");
const guard = { deny_paths: ["~/.aws", "**/.env*"], allow_paths: ["**/.env.example"], allow_dirs: ["~/notes"] };

test("each path and command gets its verdict and rule, and nothing changes", async (t) => {
  const home = await makeHome(t, { config: { guard, general: { log_level: "debug" } } });
  const bound = ["--project", "app"];
  const cases = [
    [[...bound, "new.txt"], "read allowed by own worktree, write allowed by own worktree"],
    [[...bound, "~/workspace/app/README.md"], "read refused by main copy, edit refused by main copy"],
    [[...bound, "~/notes/a"], "read allowed by guard.allow_dirs, write allowed by guard.allow_dirs"],
    [[...bound, "~/other"], "read refused by outside, write refused by outside"],
    [[...bound, ".env"], "read refused by guard.deny_paths, write refused by guard.deny_paths"],
    [[...bound, ".env.example"], "read allowed by guard.allow_paths, write allowed by guard.allow_paths"],
    [["other"], "read allowed by unbound, write allowed by unbound"],
    [[home.configFile], "read allowed by protected, edit refused by protected"],
    [[...bound, "-c", "touch made; ls"], "bash allowed by command text"],
    [[...bound, "-c", "touch made; cat ~/.aws/keys"], "bash refused by guard.deny_paths"],
    [[...bound, "-c", "cd ~/workspace/app && make"], "bash refused by main copy"],
  ];
  const before = tree(home.dir);
  for (const [args, wanted] of cases) t.is(verdicts(await explain(home, args)), wanted, args.join(" "));

  const { stdout, status } = await cli(home, ["explain", ...bound, "-c", "echo x > ~/other 2>/dev/null"]);
  t.regex(stdout, /bash +allowed[^]*other +read, so this change fails +outside/);
  t.is(status, 1);
  t.regex((await cli(home, ["explain", "~/.aws/keys"])).stdout, /guard.deny_paths: it matches "~\/.aws"/);
  t.is((await cli(home, ["explain", "other"])).status, 0);
  t.regex((await explain(home, ["--project", "ap", "x"])).error, /nearest is `app`/);
  t.deepEqual(tree(home.dir), before);
});

test("for a real session it gives the guard's own words, and leaves its records alone", async (t) => {
  const home = await makeHome(t);
  const session = await home.bound();
  for (const filePath of ["src/a.txt", "src/b.txt"]) await session.call("read", { filePath });
  put(session.workdir, { "src/a.txt": "the user's\n" });
  fs.rmSync(`${session.workdir}/src/b.txt`);

  const before = tree(home.dir);
  const stale = await explain(home, ["--session", session.id, "src/a.txt"]);
  const deleted = await explain(home, ["src/b.txt"], { cwd: session.workdir });
  t.deepEqual(tree(home.dir), before);
  t.is(verdicts(stale), "read allowed by own worktree, edit refused by guard.read_before_edit");
  t.is(verdicts(deleted), "read allowed by own worktree, write refused by guard.read_before_edit");
  t.is((await session.call("edit", { filePath: "src/a.txt", oldString: "user", newString: "x" })).output, stale.calls[1].message);
  t.is((await session.call("write", { filePath: "src/b.txt", content: "" })).output, deleted.calls[1].message);
  t.regex((await explain(home, ["--session", "ses_unknown", "x"])).notes[0], /in no project, or its id is unknown/);
});

test("a guard that is turned off is named as the rule", async (t) => {
  const home = await makeHome(t);
  for (const [table, key] of [["general", "enabled"], ["guard", "enabled"], ["guard", "reject_on_violation"]]) {
    home.configure({ [table]: { [key]: false } });
    t.is(verdicts(await explain(home, ["-c", "rm -r ~/workspace/app"])), `bash allowed by ${table}.${key}`);
  }
});
