import test from "ava";
import { agent, comm, eventually, trySend, woken } from "./messages/agents.mjs";
import { Tmux } from "./messages/tmux.mjs";
import { makeHome, put, read } from "./support/home.mjs";
import { startModel, textOf } from "./support/model.mjs";
import { onBoth, prepareOpencode } from "./support/opencode.mjs";
import { needs, packageRoot } from "./support/programs.mjs";

const call = (action, args) => ({ tool: "agent_comm", args: { action, ...args } });

/** opencode 2 gives its reminders about plan mode as messages of their own. */
function lastPrompt({ messages }) {
  const since = messages.findLastIndex(({ role }, index) => role !== "user" && messages[index + 1]?.role === "user");
  return messages.slice(since + 1).filter(({ role }) => role === "user").map(({ content }) => textOf(content)).join("\n");
}
const PLAN_MODE = /CRITICAL: Plan mode|You are in Plan mode/;

/** The real opencode's TUI, in the real tmux. */
async function startTui(t, home, command, steps, config) {
  const [tmux, model] = [new Tmux(home), await startModel(steps)];
  t.teardown(() => (tmux.close(), model.close()));
  const shell = tmux.open(["sh"]);
  // Below a launcher, as npm installs it.
  const pane = tmux.open(["sh", "-c", '"$0" "$@"; echo "exited with $?"; exec sh', ...command], prepareOpencode(home, model.url, { config }), home.main);
  await tmux.until(pane, /scripted/);
  async function type(text) {
    tmux.keys(pane, "-l", text);
    await tmux.until(pane, new RegExp(text));
    tmux.keys(pane, "Enter");
  }
  return { tmux, model, shell, pane, type };
}

onBoth(needs(test.serial, "tmux"))("two real opencodes exchange a message and an answer, the woken one in plan mode", async (t, { command, runOpencode }) => {
  const home = await makeHome(t);
  const steps = [call("identify", { name: "web" }), { text: "Ready now." }, call("send", { surface: "agent:api", message: "Port\n8080" }), { text: "Answered." }];
  const { tmux, model, shell, pane, type } = await startTui(t, home, command, steps);
  await type("Take a name");
  await tmux.until(pane, /Ready now/);

  // It goes by the pane, and still reaches the mailbox.
  const ask = call("send", { surface: `tmux:${pane}`, message: "Which port?\nBe brief.", wait: 120 });
  const readBack = async () => (await tmux.until(pane, /Answered/), call("read", { surface: "agent:web" }));
  const api = await runOpencode(home, { steps: [call("identify", { name: "api" }), ask, call("list"), readBack], env: tmux.variables(shell) });
  t.deepEqual([api.exitCode, api.stderr], [0, ""]);
  const [, answer, list, conversation] = api.results.map(({ text }) => text);
  t.regex(answer, /^Delivered to agent:web.*\n\n\[From agent:web, .*app:main\]\nPort\n8080\n/);
  t.regex(list, new RegExp(`title\nagent:web \\(tmux:${pane}\\) \\| \\w+ \\| app \\| main \\| A session$`));
  t.regex(conversation, /user: Take a name\ntool: agent_comm\nassistant: Ready now.\nmessage: \(From agent:api.*\n {2}Which port\?\n/);
  t.regex(lastPrompt(model.seen.requests[2]), /^\[From agent:api, .*\]\nWhich port\?\nBe brief\.\n/m);
  t.deepEqual([0, 2].map((index) => PLAN_MODE.test(lastPrompt(model.seen.requests[index]))), [false, true]);

  const other = await agent(home, "other");
  const whileBusy = async () => ({ text: await comm(other, "send", { surface: "web", message: "When you have time" }) });
  model.seen.steps.push(call("send", { surface: "agent:api", message: "It moved to 9090" }), whileBusy, { text: "Now I have." });
  await type("Tell api");
  await tmux.until(pane, /Queued for agent:web: it is busy[^]*When you have time[^]*Now I have/);
  t.regex(model.seen.results.at(-1).text, /^Queued for agent:api: it is stopped/);
  t.deepEqual(model.seen.requests.slice(-2).map((request) => PLAN_MODE.test(lastPrompt(request))), [false, true]);
  await type("/exit");
  await tmux.until(pane, /exited with 0/);
  t.regex(await comm(other, "list"), /agent:web \| stopped/);

  // What arrives during this run must not start a turn that the exit would cut off.
  const meanwhile = async () => ({ text: await comm(other, "send", { surface: "api", message: "One more thing" }) });
  const resumed = await runOpencode(home, { session: api.session, steps: [meanwhile] });
  t.deepEqual([resumed.requests.length, resumed.stderr], [1, ""]);
  t.regex(lastPrompt(resumed.requests[0]), /Go on[^]*It moved to 9090/);
  const last = await runOpencode(home, { session: api.session });
  const heard = JSON.stringify(last.requests[0].messages.filter(({ role }) => role === "user"));
  t.deepEqual(["8080", "It moved to 9090", "One more thing"].map((text) => heard.split(text).length - 1), [0, 1, 1]);
});

onBoth(needs(test.serial, "tmux", "pgrep"))("an opencode without the plugin is found, messaged and read in tmux, and nothing else is", async (t, { command }) => {
  const home = await makeHome(t);
  const steps = [{ text: "It is 8080." }, { tool: "bash", args: { command: "touch approved" } }];
  const { tmux, model, shell, pane, type } = await startTui(t, home, command, steps, { plugin: [], permission: { bash: "ask" } });
  const lookalike = tmux.open(["sh", "-c", String.raw`printf '\033[?1049h\033]2;OpenCode\007%s\n' "$0"; exec sh`, tmux.screen(pane)]);
  const env = tmux.variables(shell);
  const [api, chat] = await Promise.all([agent(home, "api", { env }), agent(home, "chat", { env: { ...env, CC_SESSION_KEY: "a" } })]);
  const surface = `tmux:${pane}`;
  t.deepEqual((await comm(api, "list")).split("\n").slice(1), [`${surface} (terminal only) | idle | app | main | OpenCode`]);
  t.regex(await comm(chat, "list"), /no other agents/);
  for (const [from, to] of [[api, `tmux:${lookalike}`], [api, `tmux:${shell}`], [api, "tmux:%99"], [chat, surface]]) {
    for (const action of ["send", "read"]) t.regex((await trySend(from, to, "touch ran", { action })).output, /no other opencode is showing/);
  }

  const text = "Which port?\n\nC:\\new\\table; $(date) 中文 @README.md";
  t.regex(await comm(api, "send", { surface, message: `${text}\u001b[201~\r`, wait: 120 }), /^Delivered to tmux:[^]*It is 8080/);
  t.is(model.seen.requests.length, 1);
  t.true(lastPrompt(model.seen.requests[0]).startsWith(`[From agent:api, ${home.dir}]\n${text}\n[End of message`));
  t.regex(await comm(api, "read", { surface }), /Which port\?[^]*It is 8080/);

  async function isRefused(shown, cause) {
    await tmux.until(pane, shown);
    t.regex((await trySend(api, surface, "touch ran")).output, cause);
  }
  tmux.run(["copy-mode", "-t", pane]);
  await isRefused(/commands/, /nothing was sent.*copy mode/);
  tmux.keys(pane, "-X", "cancel");
  tmux.keys(pane, "!");
  await isRefused(/exit shell mode/, /nothing was sent.*shell mode/);
  tmux.keys(pane, "BSpace");
  await tmux.until(pane, /commands/);
  tmux.keys(pane, "C-p");
  await isRefused(/Suggested/, /nothing was sent.*dialog/);
  tmux.keys(pane, "Escape");
  await eventually(() => !/Suggested/.test(tmux.screen(pane)));
  tmux.keys(pane, "-l", "half a thought");
  await isRefused(/half a thought/, /nothing was sent.*unsent text/);
  await type(" and more");
  await isRefused(/Allow once/, /nothing was sent.*dialog/);

  // Killed, it leaves its screen behind, with a shell reading the keys.
  const launcher = tmux.run(["display-message", "-p", "-t", pane, "#{pane_pid}"]);
  process.kill(Number(await home.sh(`pgrep -P ${launcher}`)), "SIGKILL");
  await eventually(async () => !(await home.sh(`pgrep -P ${launcher} || true`)));
  await isRefused(/Allow once/, /no other opencode is showing/);
  t.is(await home.sh("git status --porcelain; ls ~ | grep ran || true"), "");
});

test("cmux surfaces are found, typed into and read, and those with the plugin get mail", async (t) => {
  const home = await makeHome(t, { empty: true });
  const kinds = ["shell", "opencode", "opencode", "opencode", "dialog", "opencode"];
  const surface = (kind, index) => ({ workspace: `workspace:${index < 3 ? 1 : 2}`, surface: `surface:${index}`, id: `ID-${index}`, kind });
  const surfaces = kinds.map(surface).map((each, index) => ({ ...each, type: index < 5 ? "terminal" : "browser", draft: "", submitted: [] }));
  const file = `${home.tmp}/surfaces.json`;
  put("/", { [file]: JSON.stringify(surfaces), [`${home.bin}/cmux`]: `#!/bin/sh\nexec '${process.execPath}' '${packageRoot}/__test__/messages/cmux.mjs' "$@"\n` });
  const within = (index) => ({ env: { CMUX_SOCKET_PATH: file, CMUX_WORKSPACE_ID: "W", CMUX_SURFACE_ID: `ID-${index}` } });
  const [api, web] = await Promise.all([agent(home, "api", within(1)), agent(home, "web", within(2))]);

  t.regex(await comm(api, "identify"), /^agent:api.*also ws:1\/surf:1$/);
  const rows = (await comm(api, "list")).split("\n").slice(1).map((row) => row.split(" |")[0]);
  t.deepEqual(rows, ["agent:web (ws:1/surf:2)", "ws:2/surf:3 (terminal only)", "ws:2/surf:4 (terminal only)"]);
  await comm(api, "send", { surface: "ws:1/surf:2", message: "one\ntwo" });
  t.regex((await woken(web)).text, /\none\ntwo\n/);

  await comm(api, "send", { surface: "ws:2/surf:3", message: "--help\nC:\\new\tone\\\\two\u0003" });
  t.regex(await comm(api, "read", { surface: "ws:2/surf:3" }), /C:\\new/);
  t.regex((await trySend(api, "ws:2/surf:4", "yes")).output, /nothing was sent.*dialog/);
  t.regex((await trySend(api, "ws:1/surf:1", "hello")).output, /itself/);
  for (const action of ["send", "read"]) t.regex((await trySend(api, "ws:1/surf:0", "ls", { action })).output, /no other opencode/);
  const after = JSON.parse(read(file));
  t.deepEqual(after.map(({ draft, submitted }) => draft.length + submitted.length), [0, 0, 0, 1, 0, 0]);
  t.true(after[3].submitted[0].startsWith(`[From ws:1/surf:1, ${home.dir}] --help C:\\new one\\\\two [End of message`));

  put(home.bin, { cmux: "#!/bin/sh\necho 'Error: Access denied' >&2; exit 1\n" });
  t.regex(await comm(api, "list"), /agent:web[^]*cmux were not searched.*Access denied/);
  t.regex(await comm(api, "send", { surface: "web", message: "hello" }), /^Queued/);
});
