import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import test from "ava";
import { makeHome, put } from "./support/home.mjs";
import { standInHypa } from "./support/hypa.mjs";
import { startModel } from "./support/model.mjs";
import { onBoth, prepareOpencode } from "./support/opencode.mjs";
import { needs, packageRoot } from "./support/programs.mjs";
import { samples } from "./support/samples.mjs";

/** The real TUI on a tmux server of its own. */
async function startTui(t, home, command, env) {
  const tmux = async (...args) => (await promisify(execFile)("tmux", ["-u", "-f", "/dev/null", "-S", `${home.tmp}/tmux`, ...args], { env })).stdout;
  await tmux("new-session", "-d", "-x", "170", "-y", "60", "-c", home.dir, ...command);
  t.teardown(() => tmux("kill-server"));

  /** Polls until the screen matches, and returns it. */
  async function see(pattern, meanwhile) {
    for (const started = Date.now(); ; await sleep(100)) {
      const screen = await tmux("capture-pane", "-p");
      if (typeof pattern === "function" ? pattern(screen) : pattern.test(screen)) return screen;
      if (Date.now() - started > 90_000) throw new Error(`${pattern} did not appear:\n${screen}`);
      await meanwhile?.();
    }
  }
  async function enter(text, echo) {
    // Keys are lost, and commands unknown, until the TUI and its plugins have loaded.
    await see(echo, () => tmux("send-keys", "C-u", ";", "send-keys", "-l", text).then(() => sleep(400)));
    await tmux("send-keys", "Enter");
  }
  async function dialog(name, title, lastRow) {
    await enter(`/${name}`, new RegExp(`/${name} +${title}`));
    const screen = await see(lastRow);
    await tmux("send-keys", "Escape");
    await see((next) => !lastRow.test(next));
    return screen;
  }
  return { see, enter, hypa: () => dialog("hypa", "Hypa diagnostics", /last rewrite:/), relay: () => dialog("relay", "Relay status", /output saved:/) };
}

onBoth(needs(test, "tmux"))("both dialogs open in the real TUI, are fresh each time, and progress is shown", async (t, { command }) => {
  const home = await makeHome(t);
  const binary = `${home.bin}/stand-in`;
  put(home.bin, { "stand-in": standInHypa(`${home.tmp}/calls`), noisy: `#!/bin/sh\ncat <<'END'\n${samples.tap.output}END` });
  put(home.dir, { ".config/opencode/tui.json": JSON.stringify({ plugin: [packageRoot] }) });
  const commands = ["git status", "noisy pass"].map((command) => ({ tool: "bash", args: { command } }));
  const model = await startModel([{ tool: "switch_project", args: { project_id: "app" } }, ...commands, { text: "All finished." }]);
  t.teardown(model.close);
  const env = prepareOpencode(home, model.url, { config: { plugin: [[packageRoot, { binary }]] } });
  const tui = await startTui(t, home, command, { ...env, TERM: "xterm-256color", OPENCODE_HYPA_REWRITE_TIMEOUT_MS: "60000" });
  const shows = (screen, rows) => t.deepEqual(rows.filter((row) => !screen.match(row)), [], screen);

  await tui.see(/scripted/);
  shows(await tui.hypa(), [
    "enabled: true", "engine: hypa", `path: ${binary}`, "exists: true", "version: 9.9.9", /binary: \S+ \(options\)/,
    /rewriteTimeoutMs: 60000 \(env\)/, /askNonInteractive: deny \(default\)/, "last rewrite: none",
  ]);
  shows(await tui.relay(), ["project: none", "output saved: nothing yet"]);

  await tui.enter("Go on", /Go on/);
  await tui.see(/All finished/);
  shows(await tui.hypa(), ["input: git status", "command: hypa git status", "outcome: Rewritten", /time: \d{4}-\d\d-\d\dT/]);
  shows(await tui.relay(), ["project: app", `worktree: ${home.worktrees}/app/`, "branch: opencode/", /sandbox: (namespace|landlock|seatbelt)/, /output saved: \d+ kB .* in 1 output/]);

  // The worktree comes back at the next turn's start, when no tool call can show progress.
  home.configure({ worktree: { on_create: `echo $((6 * 7)) packages; until [ -e ${home.tmp}/seen ]; do sleep 0.1; done` } });
  await home.sh(`rm -r ${home.worktrees}/app/ses*`);
  await tui.enter("Once more", /Once more/);
  await tui.see(/42 packages/);
  put(home.tmp, { seen: "" });
});

test("the dialogs name a missing binary, a bad setting and a broken config", async (t) => {
  const home = await makeHome(t, { empty: true });
  const host = await home.start({ pluginOptions: { binary: "/absent", rewriteTimeoutMs: -1 } });
  const message = async (name) => (await host.api("dialog", { name, directory: home.dir })).message;
  t.regex(await message("hypa"), /^error: Hypa was not found.*\nwarning: rewriteTimeoutMs is ignored[^]*exists: false[^]*5000 \(default\)/);
  await home.start();
  t.regex(await message("hypa"), /^enabled: false\nengine: builtin/);
  home.configure('[output]\nengine = "bultin"');
  t.regex(await message("relay"), /line 2.*`builtin`/);
  await t.throwsAsync(message("other"), { code: "INPUT" });
});
