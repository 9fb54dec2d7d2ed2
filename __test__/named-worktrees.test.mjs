import test from "ava";
import { makeHome } from "./support/home.mjs";

const named = async (home, worktree, options) => (await home.session(options)).switch({ worktree });

test("only one session holds a worktree", async (t) => {
  const home = await makeHome(t);
  const holder = await named(home, "login");
  const taker = await home.session();
  t.regex((await taker.call("switch_project", { project_id: "app", worktree: "login" })).output, /turn is running/);
  await holder.idle();
  await taker.switch({ worktree: "login" });

  const { notes, system } = await holder.say();
  t.regex(notes, /taken over/);
  t.regex(system[0], /cannot change it/);
  t.is((await holder.call("write", { filePath: "x", content: "x" })).status, "refused");
  t.is((await holder.bash("touch x")).status, "refused");
  t.regex((await holder.call("worktree", { action: "undo" })).output, /taken over/);
  t.regex(await holder.must("read", { filePath: "src/a.txt" }), /alpha/);

  await taker.host.kill();
  await holder.switch({ worktree: "login" });
  await holder.run("touch x");
});
