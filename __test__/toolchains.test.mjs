// Real tools in the sandbox, with the default policy, a HOME that has no caches yet, and no network.

import fs from "node:fs";
import test from "ava";
import { makeHome, put } from "./support/home.mjs";
import { needs } from "./support/programs.mjs";
import { onEachBackend, says } from "./support/sandbox.mjs";

const asOrdinaryUser = (declare) => (process.getuid() === 0 ? (title, body) => test.skip(`${title} (not as root)`, body) : declare);

async function start(t, sandbox, { files, env, before, worktree = {} } = {}) {
  const home = await makeHome(t, { files, config: { guard: { sandbox }, worktree } });
  Object.assign(home.env, env?.(home));
  if (before) await home.sh(before, home.dir);
  return { home, session: await home.bound() };
}

const hasEntries = (folder) => fs.existsSync(folder) && fs.readdirSync(folder).length > 0;

onEachBackend(test, "all of git works, with the project's own hooks", async (t, backend) => {
  const { home, session } = await start(t, backend, { before: `printf '#!/bin/sh\\necho Checked >> "$1"' > workspace/app/.git/hooks/commit-msg; chmod +x workspace/app/.git/hooks/commit-msg` });
  await home.upstream({ theirs: "" });
  const before = await home.mainCopy();
  await session.run(`set -e; git config user.name Agent; echo x > x; git add x; git commit -qm work; echo y >> x; git stash -q; git pull -q --rebase origin main
    git stash pop -q; git commit -qam more; git tag v1; git push -qu origin HEAD; git gc -q --prune=now; git fsck; mv x src/x; ln src/x y`);
  t.is(await home.sh(`git --git-dir '${home.origin}' log -1 --format='%an %s' ${session.branch}`), "Agent more Checked");
  t.deepEqual(await home.mainCopy(), before);
});

onEachBackend(test, "git gc works in a shared git directory, and keeps the user's reflog", async (t, backend) => {
  const { home, session } = await start(t, backend, { worktree: { git_dir: "shared" }, before: "git config --global gc.reflogExpire now" });
  await session.run("git commit -q --allow-empty -m work && git gc -q && git fsck");
  says(t, await home.sh("git reflog main"), "initial");
});

onEachBackend(needs(test, "gpg", "gpgconf"), "commits are signed with gpg", async (t, backend) => {
  const before = "mkdir -m 700 .gnupg; echo no-greeting > .gnupg/gpg.conf; gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.invalid>' ed25519 sign; gpgconf --kill all";
  const { session } = await start(t, backend, { before });
  t.is(await session.run("trap 'gpgconf --kill all' EXIT; git commit -qS --allow-empty -m signed && git log -1 --format=%G? 2>/dev/null"), "G");
});

onEachBackend(needs(test, "ssh-agent", "ssh-keygen"), "commits are signed with a key in ssh's agent", async (t, backend) => {
  const before = `mkdir -m 700 .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/key; git config --global gpg.format ssh; git config --global user.signingKey "key::$(cat .ssh/key.pub)"`;
  const home = await makeHome(t, { config: { guard: { sandbox: backend, deny_paths: ["~/.ssh/key"] } } });
  await home.sh(before, home.dir);
  // The agent runs outside the sandbox, and ends with the host.
  const session = await home.bound({ prefix: ["ssh-agent", "-a", `${home.dir}/.ssh/agent`, "sh", "-c", 'ssh-add -q ~/.ssh/key && exec "$@"', "sh"] });
  says(t, await session.run("git commit -qS --allow-empty -m signed && git cat-file commit HEAD"), "BEGIN SSH SIGNATURE");
});

onEachBackend(needs(test, "ssh"), "ssh accepts an included file of root's", async (t, backend) => {
  const { home, session } = await start(t, backend);
  put(home.dir, { ".ssh/config": "Include /etc/ssh/ssh_config\nHost forge\n  User git\n" });
  says(t, await session.run("ssh -G -F ~/.ssh/config forge"), /^user git$/m);
});

onEachBackend(asOrdinaryUser(needs(test, "sudo")), "sudo gets a line that says what to do", async (t, backend) => {
  const { session } = await start(t, backend);
  says(t, (await session.bash("sudo -n true")).output, "[opencode-relay] sudo does not work inside the sandbox");
});

onEachBackend(asOrdinaryUser(test), "the sandbox is not blamed for what the user may not read", async (t, backend) => {
  const { session } = await start(t, backend);
  t.notRegex((await session.bash("cat /etc/sudoers /etc/shadow")).output, /opencode-relay/);
});

const PYTHON = `import multiprocessing, os, pty, socket, tempfile
from multiprocessing import shared_memory
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
    shared_memory.SharedMemory(create=True, size=8).unlink()
    master, slave = pty.openpty(); os.write(os.open(os.ttyname(slave), os.O_RDWR), b"pty"); print(os.read(master, 3))
    for family, address in (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, tempfile.mkdtemp() + "/s"):
        server = socket.create_server(address, family=family)
        client = socket.socket(family); client.connect(server.getsockname()); client.send(b"hi"); print(server.accept()[0].recv(2))
`;

onEachBackend(needs(test, "python3"), "process pools, shared memory, ptys and local servers work", async (t, backend) => {
  const { session } = await start(t, backend, { files: { "use.py": PYTHON } });
  t.is(await session.run("python3 use.py"), "[1, 2]\nb'pty'\nb'hi'\nb'hi'");
});

const NODE_PROJECT = { "package.json": '{"dependencies": {"dep": "file:dep.tgz"}}', "package/package.json": '{"name": "dep", "version": "1.0.0"}', "package/index.js": "console.log(42)" };
const withNode = (install) => `tar czf dep.tgz package && ${install} && node -e 'require("dep")'`;
const WHEEL = {
  "w/dep.py": "print(42)",
  "w/dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
  "w/dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  "w/dep-1.dist-info/RECORD": "",
};

/** Each command prints 42 last, and fills `cache`, or the folder that `variable` names. */
const TOOLS = {
  npm: { files: NODE_PROJECT, command: withNode("npm install --offline --no-audit"), cache: ".npm", variable: "npm_config_cache" },
  bun: { files: NODE_PROJECT, command: withNode("bun install"), cache: ".bun/install/cache", variable: "BUN_INSTALL_CACHE_DIR", isOptional: true },
  pnpm: { files: NODE_PROJECT, command: withNode("pnpm install --offline"), cache: ".local/share/pnpm/store", variable: "PNPM_HOME", isOptional: true },
  uv: {
    files: WHEEL,
    command: "(cd w && python3 -m zipfile -c ../dep-1-py3-none-any.whl *) && uv venv -q && uv pip install --offline *.whl && uvx --offline --from ./*.whl python -m dep",
    cache: ".cache",
    variable: "UV_CACHE_DIR",
    isOptional: true,
  },
  cargo: {
    files: { "dep/Cargo.toml": '[package]\nname = "dep"\nedition = "2021"', "dep/src/lib.rs": "", "src/main.rs": "fn main() {}" },
    command: `(cd dep && git init -q && git add . && git commit -qm dep) &&
      printf '[package]\\nname = "app"\\nedition = "2021"\\n[dependencies]\\ndep.git = "file://%s/dep"' "$PWD" > Cargo.toml && cargo check && echo 42`,
    cache: ".cargo/git",
    variable: "CARGO_HOME",
  },
};

for (const [tool, { files, command, cache, variable, isOptional }] of Object.entries(TOOLS)) {
  for (const isMoved of [false, true]) {
    onEachBackend((isOptional ? needs.optional : needs)(test, tool), `${tool} fills its cache${isMoved ? `, moved by ${variable}` : ""}`, async (t, backend) => {
      const env = (home) => isMoved && { [variable]: `${home.dir}/moved/cache` };
      const { home, session } = await start(t, backend, { files, env, before: "mkdir -p .cache/opencode" });
      const output = await session.run(command);
      t.regex(output, /^42$/m);
      t.notRegex(output, /warn|read-only|denied/i);
      t.true(hasEntries(`${home.dir}/${isMoved ? "moved/cache" : cache}`));
      t.is(await session.run("find . -name '.pnpm-store'"), "");
    });
  }
}
