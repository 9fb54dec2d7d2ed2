import { spawn } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import test from "ava";
import { eventually } from "./messages/agents.mjs";
import { makeHome, read } from "./support/home.mjs";
import { packageRoot } from "./support/programs.mjs";

const NAMES = [..."abcdefgh"];
const EACH = 1250;
const KILLS = 48;

test("eight processes send 10,000 messages under kills, and each acknowledged one arrives once and in order", async (t) => {
  const home = await makeHome(t, { empty: true });
  const [running, folder] = [new Map(), home.tmp];
  let [isOver, kills, seed] = [false, 0, 20];
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  t.teardown(async () => {
    isOver = true;
    await Promise.all([...running.values()].map((child) => new Promise((resolve) => child.on("exit", resolve).kill("SIGKILL"))));
  });

  async function keepAlive(name, args) {
    for (let signal = "none yet"; signal && !isOver; ) {
      const child = spawn(process.execPath, [`${packageRoot}/__test__/messages/crowd-member.mjs`, ...args], { env: home.env, stdio: ["pipe", "inherit", "inherit"] });
      running.set(name, child);
      const code = await new Promise((resolve) => child.on("exit", resolve));
      running.delete(name);
      if (code) throw new Error(`${name} exited with ${code}`);
      signal = child.signalCode;
    }
  }
  const acknowledged = (name) => (read(`${folder}/${name}.acknowledged`) ?? "").split("\n").slice(0, -1).map(Number);
  const turns = () => fs.readdirSync(`${folder}/conversation`).sort();

  const receiver = keepAlive("receiver", ["receive", folder]);
  await eventually(() => fs.existsSync(`${folder}/conversation`) && turns().length);
  const senders = Promise.all(NAMES.map((name) => keepAlive(name, ["send", folder, name, EACH])));
  // Paced by progress, so that kills land in the midst of work on a machine of any speed.
  async function killNowAndThen() {
    for (let step = 1; step <= KILLS; step++) {
      await eventually(() => isOver || NAMES.flatMap(acknowledged).length >= (step * NAMES.length * EACH) / (KILLS + 2));
      await sleep(random(10));
      const victim = running.get(step % 3 ? NAMES[random(NAMES.length)] : "receiver");
      if (victim?.kill("SIGKILL")) kills++;
    }
  }
  await Promise.race([receiver, Promise.all([senders, killNowAndThen()])]);
  const inboxes = fs.readdirSync(`${home.state}/mail/agents`).map((handle) => `${home.state}/mail/agents/${handle}/inbox`);
  await eventually(() => fs.readdirSync(inboxes.find(fs.existsSync)).every((file) => file.startsWith("tmp_")));

  const conversation = turns().map((turn) => read(`${folder}/conversation/${turn}`)).join("\n");
  for (const name of NAMES) {
    const arrived = [...conversation.matchAll(new RegExp(`^<${name} (\\d+)>$`, "gm"))].map((match) => Number(match[1]));
    const [sent, all] = [acknowledged(name), new Set(arrived)];
    t.is(sent.length, EACH);
    t.deepEqual(sent.filter((number) => !all.has(number)), [], "lost");
    t.deepEqual(arrived.filter((number, index) => number <= arrived[index - 1]), [], "repeated or out of order");
  }
  t.log(`${kills} kills`);
  t.true(kills >= KILLS / 3);
});
