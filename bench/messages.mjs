// Messages between agents: the time from send to delivery beside tmux's paste, and what the mailbox costs otherwise.
// Run as a program with a role, this file is the other end of a measurement.

import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { eventually } from "../__test__/messages/agents.mjs";
import { Tmux } from "../__test__/messages/tmux.mjs";
import { Home, read } from "../__test__/support/home.mjs";
import { startModel } from "../__test__/support/model.mjs";
import { opencode, prepareOpencode } from "../__test__/support/opencode.mjs";
import { find } from "../__test__/support/programs.mjs";
import { loadAddon } from "../plugin/addon.js";
import { Messages } from "../plugin/messages.js";

const THIS_FILE = fileURLToPath(import.meta.url);
const ROUNDS = 100;
const ROUNDS_WITH_OPENCODE = 9;
const PAST_SESSIONS = 10_000;
const TEXT = "Which port does the server use?\nAnswer briefly.";

/** Milliseconds on a clock that all processes share. */
const now = () => Number(process.hrtime.bigint()) / 1e6;

/** @param {string} label @param {number[]} times */
function row(label, times) {
  const sorted = times.toSorted((a, b) => a - b);
  const [median, worst] = [sorted[sorted.length >> 1], sorted[sorted.length - 1]].map((time) => time.toFixed(2).padStart(8));
  console.log(`${label.padEnd(58)} median ${median} ms   worst ${worst} ms   n=${times.length}`);
}

/** @param {number} rounds @param {(round: number) => Promise<number>} measure */
async function repeat(rounds, measure) {
  const times = [];
  for (let round = 0; round < rounds; round++) times.push(await measure(round));
  return times;
}

/** A process that has the addon, and answers requests. @param {Home} home @param {object} [env] */
async function startPeer(home, env) {
  const child = fork(THIS_FILE, ["peer"], { env: { ...home.env, ...env } });
  await once(child, "message");
  /** @param {string} name @param {unknown} [input] @returns {Promise<any>} */
  const ask = async (name, input) => (child.send({ name, input }), (await once(child, "message"))[0].value);
  return { ask, stop: () => (child.kill(), once(child, "exit")) };
}

function peer() {
  const addon = loadAddon();
  let wokenAt = 0;
  /** @param {string} id @param {string} text */
  async function turn(id, text) {
    await messages.prompted(id, Promise.resolve({ sessionId: id }), { text });
    await messages.requested(id);
    await messages.said(id, "Done.");
    await messages.idle(id);
  }
  const messages = new Messages(addon, { wake: async (id, text) => ((wokenAt = now()), Boolean(turn(id, text))), history: async () => [] });
  /** @param {() => unknown} work */
  async function timed(work) {
    const started = now();
    await work();
    return { started, took: now() - started };
  }
  /** @type {Record<string, (input: any) => unknown>} */
  const requests = {
    comm: (call) => timed(() => addon.agentComm({ sessionId: "ses_sender", ...call })),
    turn: (id) => timed(() => turn(id, "Go on.")),
    wokenAt: () => wokenAt,
    async idleCpu(milliseconds) {
      const before = process.cpuUsage();
      await sleep(milliseconds);
      const { user, system } = process.cpuUsage(before);
      return (user + system) / 1000;
    },
    populate(count) {
      for (let index = 0; index < count; index++) addon.agentComm({ sessionId: `ses_${count}x${index}`, action: "identify" });
    },
  };
  process.on("message", async (/** @type {any} */ { name, input }) => process.send?.({ value: await requests[name](input) }));
  process.send?.({});
}

/** Notes the time of each Enter that follows a bracketed paste. @param {string} file */
function terminal(file) {
  process.stdout.write("\u001b[?2004hready");
  process.stdin.setRawMode(true).on("data", (keys) => keys.at(-1) === 13 && fs.writeFileSync(file, String(now())));
}

/** @param {Home} home */
async function betweenProcesses(home) {
  const [sender, receiver] = await Promise.all([startPeer(home), startPeer(home)]);
  try {
    await receiver.ask("turn", "ses_web");
    await receiver.ask("comm", { sessionId: "ses_web", action: "identify", name: "web" });
    const delays = await repeat(ROUNDS, async () => {
      const { started } = await sender.ask("comm", { action: "send", surface: "web", message: TEXT });
      return (await receiver.ask("wokenAt")) - started;
    });
    row("send to wake-up in another process: mailbox", delays);
    row("the mailbox's share of a turn", await repeat(ROUNDS, async () => (await receiver.ask("turn", "ses_web")).took));
    row("CPU time of 2 s spent waiting for mail", await repeat(3, () => receiver.ask("idleCpu", 2000)));
    for (const count of [20, PAST_SESSIONS]) {
      await sender.ask("populate", count);
      row(`list, after ${count} past sessions`, await repeat(ROUNDS, async () => (await sender.ask("comm", { action: "list" })).took));
    }
  } finally {
    await Promise.all([sender.stop(), receiver.stop()]);
  }
}

/** The least that tmux needs: one call, and no check of what the pane shows. @param {Home} home @param {Tmux} tmux */
async function barePaste(home, tmux) {
  const file = `${home.tmp}/entered`;
  const pane = tmux.open([process.execPath, THIS_FILE, "terminal", file]);
  await tmux.until(pane, /ready/);
  const paste = ["load-buffer", "-b", "b", "-", ";", "paste-buffer", "-p", "-d", "-b", "b", "-t", pane, ";", "send-keys", "-t", pane, "Enter"];
  const delays = await repeat(ROUNDS, async () => {
    fs.rmSync(file, { force: true });
    const started = now();
    execFileSync("tmux", ["-S", tmux.socket, ...paste], { input: TEXT });
    return Number(await eventually(() => read(file))) - started;
  });
  row("send to wake-up in another process: tmux paste and Enter", delays);
}

/** @param {Home} home @param {Tmux} tmux @param {string} label @param {object} config */
async function intoOpencode(home, tmux, label, config) {
  let requestedAt = 0;
  const answer = (/** @type {number} */ round) => () => ((requestedAt = now()), { text: `Answer ${round}.` });
  const model = await startModel(Array.from({ length: ROUNDS_WITH_OPENCODE + 1 }, (_, round) => answer(round)));
  const [shell, pane] = [tmux.open(["sh"]), tmux.open([opencode], prepareOpencode(home, model.url, { config }))];
  const sender = await startPeer(home, tmux.variables(shell));
  try {
    await tmux.until(pane, /scripted/);
    let surface = `tmux:${pane}`;
    const times = await repeat(ROUNDS_WITH_OPENCODE + 1, async (round) => {
      const { started } = await sender.ask("comm", { action: "send", surface, message: TEXT });
      await tmux.until(pane, new RegExp(`Answer ${round}`));
      await sleep(1000);
      // The first message makes the session, which from then on is addressed by its own identifier, if it has one.
      const [handle] = read(`${home.state}/mail/circles/terminal/recent`)?.split("\n") ?? [];
      if (round === 0 && !("plugin" in config)) surface = handle;
      return requestedAt - started;
    });
    row(`send to model request in opencode's TUI: ${label}`, times.slice(1));
  } finally {
    await sender.stop();
    tmux.run(["kill-pane", "-t", pane]);
    model.close();
  }
}

/** @param {unknown} _bench */
export default async function (_bench) {
  const home = new Home();
  const tmux = new Tmux(home);
  try {
    if (find("tmux")) {
      await intoOpencode(home, tmux, "mailbox", {});
      await intoOpencode(home, tmux, "through tmux", { plugin: [] });
      await barePaste(home, tmux);
    } else console.log("tmux is not installed, so its rows are left out");
    await betweenProcesses(home);
  } finally {
    tmux.close();
    await home.remove();
  }
}

if (process.argv[1] === THIS_FILE && process.argv[2] === "peer") peer();
if (process.argv[1] === THIS_FILE && process.argv[2] === "terminal") terminal(process.argv[3]);
