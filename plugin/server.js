// The entry that opencode loads. opencode silently skips a plugin that throws while loading, which
// would leave the session unguarded, so a failure here becomes a plugin that refuses.

import { loadAddon } from "./addon.js";
import * as v1 from "./v1.js";
import * as v2 from "./v2.js";

export default {
  id: "opencode-relay",

  /** opencode 1. @param {import("@opencode-ai/plugin").PluginInput} input @param {Record<string, unknown>} [options] */
  async server(input, options) {
    try {
      return v1.start(loadAddon(), input, options);
    } catch (error) {
      return v1.refuseAll(error);
    }
  },

  /** opencode 2. @param {import("./v2.js").Context} context */
  async setup(context) {
    try {
      return await v2.start(loadAddon(), context);
    } catch (error) {
      return v2.refuseAll(error, context);
    }
  },
};
