// One process of the test with kills. Each keeps its progress in a file, and resumes from there.
//   send FOLDER NAME COUNT: logs the number of each message that was acknowledged.
//   receive FOLDER: a host whose conversation is a file.

import fs from "node:fs";
import { setImmediate as breathe, setTimeout as sleep } from "node:timers/promises";
import { loadAddon } from "../../plugin/addon.js";
import { Messages } from "../../plugin/messages.js";

const [role, folder, name, count] = process.argv.slice(2);
const addon = loadAddon();

async function send() {
  const [sessionId, log] = [`ses_${name}`, `${folder}/${name}.acknowledged`];
  fs.appendFileSync(log, "");
  const acknowledged = fs.readFileSync(log, "utf8").split("\n").length - 1;
  // A message that was cut off may or may not have been stored, so each life has numbers of its own.
  let number = fs.readdirSync(folder).filter((file) => file.startsWith(`${name}.life`)).length * 1e6;
  fs.writeFileSync(`${folder}/${name}.life${number}`, "");
  for (let left = Number(count) - acknowledged; left > 0; number++) {
    try {
      addon.agentComm({ sessionId, action: "send", surface: "inbox", message: `<${name} ${number}>` });
      fs.appendFileSync(log, `${number}\n`);
      left--;
    } catch (error) {
      if (error.code !== "BUSY") throw error;
      await sleep(20);
    }
  }
}

async function receive() {
  const [id, file] = ["ses_inbox", `${folder}/conversation`];
  const session = Promise.resolve({ sessionId: id });
  async function turn(prompt) {
    const { text = "" } = await messages.prompted(id, session, { text: prompt });
    await breathe();
    fs.writeFileSync(`${folder}/draft`, `${prompt}\n${text}`);
    fs.renameSync(`${folder}/draft`, `${file}/${String(fs.readdirSync(file).length).padStart(6, "0")}`);
    await sleep(5);
    await messages.requested(id);
    await sleep(20);
    await messages.idle(id);
  }
  const messages = new Messages(addon, {
    wake: async (_, text) => Boolean(turn(text)),
    history: async () => fs.readdirSync(file).slice(-5).map((each) => ({ text: fs.readFileSync(`${file}/${each}`, "utf8") })),
  });
  fs.mkdirSync(file, { recursive: true });
  addon.agentComm({ sessionId: id, action: "identify", name: "inbox" });
  await turn("Carry on.");
  process.stdin.resume();
}

await (role === "send" ? send() : receive());
