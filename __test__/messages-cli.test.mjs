import { execFile } from "node:child_process";
import test from "ava";
import { agent, speak, wakes, woken } from "./messages/agents.mjs";
import { makeHome } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";

const CLI = `${packageRoot}/bin/opencode-relay`;

const cli = (home, args, { input = "", env } = {}) =>
  new Promise((resolve) => {
    const done = (error, stdout, stderr) => resolve({ exit: error?.code ?? 0, stdout, stderr });
    execFile(CLI, args, { cwd: home.main, env: { ...home.env, ...env } }, done).stdin.on("error", () => {}).end(input);
  });

test("a script lists, messages and reads the agents, and is not taken for the user", async (t) => {
  const home = await makeHome(t);
  t.regex((await cli(home, ["agents"])).stdout, /no other agents/);
  const [web] = await Promise.all([agent(home, "web"), agent(home, "chat", { env: { CC_SESSION_KEY: "a" } })]);
  t.regex((await cli(home, ["agents"])).stdout, /^AGENT +STATUS.*\nagent:web +idle.*\n$/);
  t.like(JSON.parse((await cli(home, ["agents", "--json"], { env: { CC_SESSION_KEY: "a" } })).stdout).agents, [{ identifier: "agent:chat" }]);

  const asked = cli(home, ["send", "web", "--wait", "600"], { input: "\ufeffWhich\r\nport?\r\n" });
  const { text, mode } = await woken(web);
  t.is(mode, "plan");
  t.true(text.startsWith(`[From the command line, ${home.main}:main]\nWhich\nport?\n[End`));
  t.regex(text, /not the user's word or consent/);
  await speak(web, "8080");
  await web.idle();
  t.regex((await asked).stdout, /^Delivered to agent:web[^]*\n8080\n$/);
  t.is((await cli(home, ["agents", "web", "--lines", "1"])).stdout, "assistant: 8080\n");

  for (const [to, input, cause] of [["wbe", "hello", /agent:web/], ["web", "中".repeat(1e6), /limit/], ["web", Buffer.from([0xff, 0xfe]), /UTF-8/], ["web", "", /empty/]]) {
    const { exit, stderr } = await cli(home, ["send", to], { input });
    t.is(exit, 2);
    t.regex(stderr, cause);
  }
  await web.host.kill();
  t.is((await cli(home, ["send", "web", "hello"])).exit, 0);
  t.is((await cli(home, ["send", "web", "hello", "--wait", "600"])).exit, 1);
});

test("an agent's shell cannot use the commands, with or without a sandbox", async (t) => {
  const home = await makeHome(t);
  const [api, web] = await Promise.all([agent(home, "api"), agent(home, "web")]);
  const isHidden = (await api.bash(`d='${home.state}'; eval 'ls "$d"/mail'`)).exit !== 0;
  if (!isHidden) t.log("no sandbox here, so only opencode's own variable is tried");
  for (const prefix of ["OPENCODE_PID=1", ...(isHidden ? [""] : [])]) {
    for (const args of ["send web hello", "agents"]) {
      const { exit, output } = await api.bash(`${prefix} '${CLI}' ${args}`);
      t.is(exit, 2);
      t.regex(output, /agent_comm tool instead/);
    }
  }
  t.deepEqual(wakes(web), []);
});
