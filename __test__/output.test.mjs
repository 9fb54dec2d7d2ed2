import fs from "node:fs";
import path from "node:path";
import test from "ava";
import { makeHome, put, read } from "./support/home.mjs";
import { onBoth } from "./support/opencode.mjs";
import { lines, logLine, name, samples } from "./support/samples.mjs";

const NOISY = samples["cargo test"].output;
const savedFile = (output) => output.match(/all of it is in (.+) ;/)?.[1];

/** `compress`, in a process with a HOME of its own. */
async function compressor(t, config) {
  const home = await makeHome(t, { config, empty: true });
  const host = await home.start();
  return Object.assign((call) => host.api("compress", { exitCode: 0, ...call }), { home });
}

function seeded(seed) {
  return (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
}

test("each sample shrinks to under half, the same way each time, and keeps its facts", async (t) => {
  const compress = await compressor(t);
  for (const [title, { command, output, facts }] of Object.entries(samples)) {
    const result = await compress({ command, output });
    t.deepEqual(facts.filter((fact) => !result.output.includes(fact)), [], `${title}:\n${result.output}`);
    t.true(result.output.length < output.length / 2, `${title}:\n${result.output}`);
    t.is(/\n\[shortened; [^\n]*\]$/.test(result.output), result.output.includes("[… "), "only an omission has a footer");
    t.deepEqual(await compress({ command, output }), result);
    t.deepEqual((await compress({ command, output, exitCode: 3 })).output, `${result.output.trimEnd()}\n[exit status 3]`);
  }
});

test("an error line put anywhere into any sample survives, also where the host has cut it", async (t) => {
  const [compress, random] = [await compressor(t), seeded(7)];
  const errors = [
    "Error: Cannot find module './missing'",
    "    error: linker `cc` not found",
    "src/x.c:3:1: error: unknown type name 'u8'",
    "2026-03-01 10:00:07 ERROR worker: handled request 7 for /items/x in 25 ms",
    "Downloading failed: connection reset",
    "ok 7 - FATAL: out of memory",
    "java.io.IOException: disk full",
    "  - Error: nested",
    "    Segmentation fault (core dumped)",
    "错误：找不到文件",
  ];
  const outputPath = `${compress.home.tmp}/whole`;
  for (const [title, { command, output }] of Object.entries(samples)) {
    const all = output.split("\n");
    for (let round = 0; round < 30; round++) {
      const [error, at] = [errors[round % errors.length], random(all.length + 1)];
      const spoilt = all.toSpliced(at, 0, error).join("\n");
      const isCut = round % 3 === 0;
      if (isCut) fs.writeFileSync(outputPath, spoilt);
      const result = await compress({ command, exitCode: 1, ...(isCut ? { output: "x".repeat(3000), outputPath } : { output: spoilt }) });
      t.true(result.output.includes(error.trim()), `${title}, line ${at}${isCut ? ", cut" : ""}: ${error}\n${result.output}`);
      t.true(Buffer.byteLength(result.output) <= (isCut ? 3000 : Buffer.byteLength(spoilt)) + "\n[exit status 1]".length);
    }
  }
});

test("what was asked for stays byte for byte", async (t) => {
  const compress = await compressor(t, { output: { verbatim: ["mytool report*"] } });
  const diff = `diff --git a/a.lock b/a.lock\n@@ -1,99 +1,99 @@\n${lines(99, (n) => `-✓ done ${n} \r\n+✓ done ${n + 1}`)}`;
  const cases = [
    ...["cat log", "sed -n 1,900p log", "git show HEAD:log", "make && tail -n 500 log", "cargo test # raw", "mytool report", "tool --json", "make | grep test"]
      .map((command) => [command, NOISY]),
    ["git diff", diff],
    ["./show-changes", diff.replaceAll("\r", "")],
    ["./dump", JSON.stringify(Array.from({ length: 300 }, (_, id) => ({ id, state: "done ok" })), null, 1)],
    ["./export", lines(300, (n) => `${n},item ${n},done,${n * 3}`)],
    ["./table", lines(300, (n) => `row ${n} | state ok | ${n * 3}`)],
    ["./sensor", lines(300, (n) => `10:00:${10 + (n % 50)} ${n}.5 ${n * 3}`)],
    ["node -e 'check()'", lines(100, (n) => `${name(n)}.js is ok`)],
    ["python3 -c 'print(1)'", lines(100, (n) => `the square of ${n} is then ${n * n}`)],
    ["./worker", lines(600, logLine)],
    ["grep -n INFO app.log", lines(100, (n) => `${n}:${logLine(n)}`)],
    ["npm test", lines(20, (n) => `\x1b[32m✓\x1b[0m ${n}`)],
  ];
  for (const [command, output] of cases) t.true((await compress({ command, output })).output === output, command);
});

test("removing only colour adds no footer", async (t) => {
  const compress = await compressor(t);
  const { output, fullOutput } = await compress({ sessionId: "ses_1", command: "./report", output: lines(80, (n) => `\x1b[32m${name(n)}\x1b[0m`) });
  t.deepEqual([output, fullOutput], [lines(80, (n) => name(n)), undefined]);
});

test("odd bytes and random text never make an output longer", async (t) => {
  const [compress, random] = [await compressor(t), seeded(11)];
  const bits = ["\n", "\n", "\r", "\r\n", "\x1b[", "\x1b]0;", "\x1b[1G", " ", "  ", "✓ ", "中", "\0", "error: ", "a.c:1:2: ", " --> ", "12 | ", "9".repeat(25), "commit ", "ok", "at ", "/", ":", "@@ -", "10:00:00"];
  for (let round = 0; round < 300; round++) {
    const [command, output] = [["make", "find", "rg x", "git log"][round % 4], Array.from({ length: 900 }, () => bits[random(bits.length)]).join("")];
    t.true(Buffer.byteLength((await compress({ command, output })).output) <= Buffer.byteLength(output));
  }
  t.is(compress.home.hosts[0].printed, "");
  t.false(fs.existsSync(`${compress.home.state}/logs`), "a panic would have been logged");
});

test("a user's rules add to the built-in ones, or replace them", async (t) => {
  const rules = [{ name: "mine", signs: ["poller 2"], noise: ["at * now"], keep: ["at cedar* now"] }, { name: "check marks" }];
  const compress = await compressor(t, { output: { rules } });
  const { output } = await compress({ command: "x test", output: `poller 2\n${lines(200, (n) => `at ${name(n, " ")} now`)}${lines(9, (n) => `✓ ${name(n, " ")}`)}end\n` });
  t.true(output.includes("at cedar birch amber now") && !output.includes("at birch birch") && output.includes("✓ delta amber"), output);
});

test("a log of many windows is cut to the host's limit, errors last", async (t) => {
  const compress = await compressor(t);
  const outputPath = `${compress.home.tmp}/whole`;
  const odd = { 9: "error: the early one\n  its detail", 20_000: "fatal: the middle one", 25_000: "y".repeat(1_200_000) };
  const text = lines(40_000, (n) => odd[n] ?? (n % 9 ? `${name(n, " ")} ${name(n >> 3, " ")} = ${n}` : `error: item ${n} is bad`));
  fs.writeFileSync(outputPath, Buffer.concat([Buffer.from([0xff, 0xfe, 10]), Buffer.from(text)]));
  const trailer = "\n\n<shell_metadata>\ntimed out\n</shell_metadata>";
  const { output } = await compress({ command: "./run", exitCode: null, output: text.slice(-20_000) + trailer, outputPath });
  for (const fact of ["the early one\n  its detail", "the middle one", "= 39998", "cut error or warning", outputPath]) t.true(output.includes(fact), fact);
  t.true(output.endsWith(trailer) && Buffer.byteLength(output) <= 20_000 + trailer.length);
  t.like(await compress({ command: "./run", output: NOISY, outputPath: `${outputPath}.gone` }), { output: NOISY, shortened: false });
});

for (const sandbox of ["auto", "landlock"]) {
  (process.platform === "linux" || sandbox === "auto" ? test : test.skip)(`the saved whole is its session's alone (${sandbox})`, async (t) => {
    const home = await makeHome(t, { config: { guard: { sandbox } }, files: { noisy: NOISY, run: "#!/bin/sh\ncat noisy; exit 4" } });
    const [session, other] = [await home.bound(), await home.session()];
    const { output, exit } = await session.bash("./run");
    const file = savedFile(output);
    t.true(exit === 4 && output.endsWith("[exit status 4]"));
    t.is(read(file), NOISY);
    t.is(fs.statSync(file).mode & 0o777, 0o600);
    t.is(await session.run("./run | wc -l"), `${NOISY.split("\n").length - 1}`);

    for (const reader of [session, await session.host.session(session)]) {
      t.true((await reader.must("read", { filePath: file })).includes(name(60)));
      t.is(await reader.run(`grep -c '\\.\\.\\. ok' ${file}`), "120");
    }
    t.is((await session.call("write", { filePath: file, content: "" })).status, "refused");
    t.is((await other.call("read", { filePath: file })).status, "refused");
    const viaScript = `node -e 'console.log(fs.readFileSync("${file}", "utf8"))'`;
    t.regex((await other.bash(viaScript)).output, /ENOENT|EACCES|EPERM/);
  });
}

test("saved outputs expire, and go with their session", async (t) => {
  const home = await makeHome(t, { empty: true });
  put(home.bin, { noisy: `#!/bin/sh\necho "$1"; cat <<'END'\n${NOISY}END` });
  const [old, fresh] = [await home.session(), await home.session()];
  const first = savedFile(await old.run("noisy 1"));
  const longAgo = new Date(Date.now() - 8 * 86_400_000);
  for (const file of [first, `${home.state}/output-swept`]) fs.utimesSync(file, longAgo, longAgo);
  const second = savedFile(await fresh.run("noisy 2"));
  t.deepEqual([first, second].map(fs.existsSync), [false, true]);
  await fresh.host.ask("emit", { type: "session.deleted", properties: { info: { id: fresh.id } } });
  t.false(fs.existsSync(path.dirname(second)));
});

test("it serves sessions outside general.home, and leaves all alone when off or unable to save", async (t) => {
  const home = await makeHome(t, { empty: true });
  put(home.bin, { noisy: `#!/bin/sh\ncat <<'END'\n${NOISY}END\nexit $1` });
  const session = await home.session({ directory: home.tmp });
  t.regex(Object.keys((await session.host.ready).permission.external_directory).join(), /sessions\/\*\/output\/\*/);
  const file = savedFile(await session.run("noisy 0"));
  t.is(read(file), NOISY);
  t.is((await session.bash("echo no; exit 2")).output, "no\n[exit status 2]");

  fs.rmSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(path.dirname(file), "in the way");
  t.is((await session.bash("noisy 0")).output, NOISY);
  home.configure({ output: { engine: "off" } });
  t.is((await session.bash("noisy 1")).output, NOISY);
});

onBoth(test)("an early error outlives the host's cut, and the whole can be read", async (t, { runOpencode, major }) => {
  const long = `${lines(3000, (n) => (n === 500 ? "Error: no such module" : ` ✓ case ${n}`))}2999 tests passed\n`;
  const home = await makeHome(t, { files: { long, noisy: NOISY, run: '#!/bin/sh\ncat "$1"; exit 1' } });
  const readWhole = (results) => ({ tool: "read", args: { filePath: savedFile(results.at(-1).text) } });
  const bash = (command) => ({ tool: "bash", args: { command } });
  const steps = [{ tool: "switch_project", args: { project_id: "app" } }, bash("./run long"), readWhole, bash("./run noisy"), readWhole];
  const { results, stderr } = await runOpencode(home, { steps, cwd: home.main });
  t.regex(results[1].text, /^\[… 500 passing lines\]\nError: no such module\n[^]{0,400}(\[exit status 1\]|Exited with code 1)$/);
  t.true(results[1].text.endsWith(major === 1 ? "[exit status 1]" : "Exited with code 1"));
  t.true(results[2].text.includes("✓ case 7\n"));
  t.true(results[4].text.includes(name(60)) && !results[3].text.includes(name(60)));
  t.is(stderr, "");
});
