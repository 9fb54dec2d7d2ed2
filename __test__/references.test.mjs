import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { textOf } from "./support/model.mjs";
import { onBoth } from "./support/opencode.mjs";
import { lines, name } from "./support/samples.mjs";

const SOURCE = lines(80, (n) => `\tconst ${name(n)} = compute(${n});`);
const REFERENCE = /\[… same as /;
const call = (tool, args) => ({ tool, args });

onBoth(test)("a request says nothing twice, and what is stored stays whole", async (t, { runOpencode }) => {
  const home = await makeHome(t, { files: { "a.js": SOURCE, fail: "#!/bin/sh\ncat a.js; echo Ende; exit 3" } });
  const look = call("read", { filePath: "a.js" });
  const grep = call("grep", { pattern: "compute" });
  function changeAndLook([switched]) {
    put(JSON.parse(switched.text).workdir, { "a.js": SOURCE.replace("(40)", "(-1)") });
    return look;
  }
  const edit = call("edit", { filePath: "a.js", oldString: `${name(7)} = compute(7)`, newString: "seven = 7" });
  const steps = [call("switch_project", { project_id: "app" }), look, changeAndLook, edit, look, look, call("bash", { command: "./fail" }), grep, grep];
  const { results, requests, events, stderr } = await runOpencode(home, { steps });
  const texts = results.map(({ text }) => text);
  t.deepEqual(texts.map((text) => REFERENCE.test(text)), [false, false, true, false, true, false, true, false, true]);
  t.regex(texts[2], /\[… same as lines 1-39 of this file, 1 result up; repeat this call to see all\]\n40: .*\n41: .*\(-1\);\n42: .*\n\[… same as lines 43-80 there\]/);
  t.true(read(`${JSON.parse(texts[0]).workdir}/a.js`).includes("seven = 7"), "the lines behind a reference count as read");
  t.regex(texts[6], /\(79\);\nEnde\n[^]*(exit status|code) 3/);

  const sent = requests.map(({ messages }) => messages.filter(({ role }) => role === "tool").map(({ content }) => textOf(content)));
  for (const earlier of sent) t.deepEqual(earlier, sent.at(-1).slice(0, earlier.length));
  t.true(JSON.stringify(events).split(`${name(20)} = `).length > 7);
  t.notRegex(JSON.stringify(events), REFERENCE);
  t.is(stderr, "");
});

test("no reference points at what opencode 1 does not send, the saving shows, and it can be switched off", async (t) => {
  const home = await makeHome(t, { empty: true });
  const { id: sessionID, host } = await home.session();
  const message = (command, state, info) => ({
    info: { sessionID, role: "assistant", ...info },
    parts: [{ type: "tool", tool: "bash", state: { status: "completed", input: { command }, output: SOURCE, time: {}, ...state } }],
  });
  async function refers(first, options) {
    const messages = await host.ask("transform", { sessionID, messages: [...first, message("cat b")], ...options });
    return REFERENCE.test(messages.at(-1).parts[0].state.output);
  }
  t.true(await refers([message("cat a")]));
  t.regex((await host.api("dialog", { name: "relay", sessionId: sessionID })).message, /repeats saved in the last request: .* \(4\d%\) in 1 output/);
  t.false(await refers([]));
  t.false(await refers([message("cat a", { time: { compacted: 1 } })]));
  t.false(await refers([message("cat a", {}, { error: { name: "APIError" } })]));
  t.false(await refers([message("cat a")], { isSummary: true }));
  for (const output of [{ references: false }, { engine: "off" }]) {
    home.configure({ output });
    t.false(await refers([message("cat a")]));
  }
});
