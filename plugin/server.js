// The entry that opencode loads. opencode silently skips a plugin that throws while loading, which
// would leave the session unguarded, so a failure here becomes a plugin that refuses.

import { loadAddon } from "./addon.js";
import { refusingHooks, start } from "./v1.js";

export default {
  id: "opencode-relay",

  /** @param {import("@opencode-ai/plugin").PluginInput} input @param {Record<string, unknown>} [options] */
  async server(input, options) {
    try {
      return start(loadAddon(), input, options);
    } catch (error) {
      return refusingHooks(error);
    }
  },
};
