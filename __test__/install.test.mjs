import fs from "node:fs";
import test from "ava";
import { makeHome } from "./support/home.mjs";
import { copyPackage } from "./support/package.mjs";
import { declined, says, scriptWriting } from "./support/sandbox.mjs";

const DAMAGE = {
  missing: (file) => fs.rmSync(file),
  empty: (file) => fs.truncateSync(file, 0),
  "cut short": (file) => fs.truncateSync(file, fs.statSync(file).size >> 1),
  "not a program": (file) => fs.writeFileSync(file, "<html>Not found</html>"),
};

for (const [how, damage] of Object.entries(DAMAGE)) {
  test(`an addon that is ${how} refuses tools, and says why`, async (t) => {
    const home = await makeHome(t, { empty: true });
    const { entry, addon } = copyPackage(home);
    damage(addon);
    const session = await home.session({ entry });
    says(t, (await session.say()).system[0], "reinstall");
    for (const tool of ["bash", "write", "list_project"]) declined(t, await session.call(tool, { command: "true" }), /native addon did not load.*reinstall/s);
    t.is(session.host.printed, "");
  });

  test(`a launcher that is ${how} refuses commands, and says why`, async (t) => {
    const home = await makeHome(t, { empty: true });
    const { entry, launcher } = copyPackage(home);
    damage(launcher);
    const session = await home.session({ entry });
    declined(t, await session.bash("touch made"), /launcher is missing or damaged.*reinstall/s);
    await session.must("write", { filePath: "note", content: "" });
    t.is(session.host.printed, "");
  });
}

test("a launcher that goes missing later refuses commands too", async (t) => {
  const home = await makeHome(t);
  const { entry, launcher } = copyPackage(home);
  const session = await home.bound({ entry });
  await session.run("true");
  fs.rmSync(launcher);
  declined(t, await session.bash("true"), "launcher is missing or damaged");
});

test("an agent cannot change the installed files", async (t) => {
  const home = await makeHome(t, { empty: true });
  const { entry } = copyPackage(home);
  const session = await home.session({ entry });
  declined(t, await session.call("write", { filePath: `${entry}.new`, content: "" }), "the plugin's installation");
  says(t, (await session.bash(scriptWriting(entry))).output, "the plugin's installation");
});
