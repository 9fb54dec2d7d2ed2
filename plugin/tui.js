// The entry that opencode's TUI loads. It offers the core's dialogs as slash commands, and decides nothing.

import { loadAddon, messageOf } from "./addon.js";

/** @typedef {import("@opencode-ai/plugin/tui").TuiPluginApi} Api */

/** The session on screen, if any. @param {Api} api */
function sessionOnScreen({ route, state }) {
  const sessionId = "params" in route.current ? route.current.params?.sessionID : undefined;
  if (typeof sessionId !== "string") return {};
  let rootSessionId = sessionId;
  for (let parent; (parent = state.session.get(rootSessionId)?.parentID); ) rootSessionId = parent;
  return { sessionId, rootSessionId, shell: state.config.shell || undefined };
}

/** @param {Api} api @param {{name: string, title: string}} dialog @param {() => Promise<{message: string}>} read */
function command(api, { name, title }, read) {
  async function run() {
    const { message } = await read().catch((error) => ({ message: `opencode-relay failed: ${messageOf(error)}.` }));
    api.ui.dialog.replace(() => api.ui.DialogAlert({ title, message }));
    api.ui.dialog.setSize("large");
  }
  return { name: `opencode-relay.${name}`, title, namespace: "palette", slashName: name, run };
}

/** @param {Api} api */
function commands(api) {
  try {
    const addon = loadAddon();
    const read = async (/** @type {string} */ name) => addon.dialog({ name, directory: api.state.path.directory, ...sessionOnScreen(api) });
    return addon.dialogDefinitions().map((dialog) => command(api, dialog, () => read(dialog.name)));
  } catch (error) {
    return [command(api, { name: "relay", title: "Relay status" }, () => Promise.reject(error))];
  }
}

export default {
  id: "opencode-relay",

  /** @param {Api} api */
  async tui(api) {
    api.keymap.registerLayer({ commands: commands(api) });
  },
};
