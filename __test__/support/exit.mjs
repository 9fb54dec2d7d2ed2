// A test that fails can leave a child or a watcher behind, and ava would wait for it without end.

import test, { registerCompletionHandler } from "ava";

const GRACE_MS = 20_000;

registerCompletionHandler(() => {
  setTimeout(() => {
    console.error(`${test.meta.file} has left these open: ${process.getActiveResourcesInfo().join(", ")}`);
    process.exit();
  }, GRACE_MS).unref();
});
