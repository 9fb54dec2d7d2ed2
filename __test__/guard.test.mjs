import fs from "node:fs";
import test from "ava";
import { makeHome, put } from "./support/home.mjs";
import { declined } from "./support/sandbox.mjs";

const write = (session, filePath) => session.call("write", { filePath, content: "x" });

/** The commands whose verdict is not `wanted`. None of them is run. */
async function otherThan(wanted, session, commands) {
  const { shell } = await session.host.ready;
  const judge = (command) => session.host.api("guard", { sessionId: session.id, shell, tool: "bash", args: { command } });
  const verdicts = await Promise.all(commands.map(judge));
  return commands.filter((_, index) => verdicts[index].decision !== wanted);
}

test("deny_paths and allow_paths are globs, and a search or a listing shows nothing hidden", async (t) => {
  const guard = { deny_paths: ["**/.env*", "**/*.secret", "~/keys/*.pem"], allow_paths: ["**/.env.example", "~/workspace/app/shared"] };
  const home = await makeHome(t, { config: { guard } });
  const session = await home.bound();
  const { workdir } = session;
  put(workdir, { "api/.env": "KEY=hush", "api/.env.example": "KEY=" });
  fs.symlinkSync("api/.env", `${workdir}/alias`);
  for (const filePath of ["api/.env", "alias", "~/keys/a.pem"]) declined(t, await session.call("read", { filePath }), "guard.deny_paths");
  declined(t, await session.bash("cat api/.env"), "guard.deny_paths");
  await session.must("read", { filePath: "api/.env.example" });
  declined(t, await write(session, `${home.main}/.env.example`), "main copy");
  t.is((await write(session, `${home.main}/shared/x`)).status, "ran");
  const answer = `Found 2 matches\n${workdir}/api/.env:\n  Line 1: KEY=hush\n\n${workdir}/api/.env.example:\n  Line 1: KEY=`;
  t.is(await session.must("grep", { pattern: "KEY", answer }), `Found 1 matches\n${workdir}/api/.env.example:\n  Line 1: KEY=`);
  t.is(await session.must("glob", { pattern: "**", answer: `${workdir}/api/.env` }), "No files found");
  put(workdir, { "api/(admin).secret": "", "api/<b>.secret": "" });
  t.is(await session.must("read", { filePath: "api" }), ".env.example");
});

test("a command is refused for where it plainly goes, and never for what it mentions", async (t) => {
  const home = await makeHome(t);
  const { main } = home;
  const session = await home.bound();
  const plain = ["cd", "cd ..", "cd /etc", "cd src && cd ../..", "pushd ~", 'echo "$(cd /etc; ls)"', `echo x > ${main}/a`, `git -C ${main} status`,
    `cp README.md ${main}`, `sed -i s/a/b/ ${main}/README.md`, `M=${main}; rm -r "$M/src"`, `bash -c 'cat ~/workspace/app/README.md'`, "rm -rf ~"];
  t.deepEqual(await otherThan("deny", session, plain), []);
  const ordinary = ["cd src && cd ..", "(cd src); cd src", "cd src; cd -", "cd /tmp", "echo ci/cd", `echo 'cd ${main}'`, `git commit -m "not in ${main}"`,
    `grep -rn ${main} .`, `cat <<'E'\ncd /etc\nE`, `true # > ${main}/a`, "cat /etc/os-release", 'cd "$(git rev-parse --show-toplevel)"'];
  t.deepEqual(await otherThan("allow", session, ordinary), []);
});
