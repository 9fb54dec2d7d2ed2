// The entry that opencode's TUI loads. It offers the core's dialogs as slash commands, and decides nothing.

import { loadAddon, messageOf } from "./addon.js";
import { TOASTS } from "./v2-toasts.js";

/** @typedef {import("@opencode-ai/plugin/tui").TuiPluginApi} Api */
/** @typedef {import("@opencode/plugin/tui/context").Context} Context */
/** @typedef {Omit<import("../index.js").DialogCall, "name">} Place */

/**
 * Each dialog, with a function that gives its text as of now.
 * @param {() => Place} onScreen
 * @returns {{name: string, title: string, read: () => Promise<string>}[]}
 */
function dialogs(onScreen) {
  const failure = (/** @type {unknown} */ error) => `opencode-relay failed: ${messageOf(error)}.`;
  try {
    const addon = loadAddon();
    const read = async (/** @type {string} */ name) => (await addon.dialog({ name, ...onScreen() })).message;
    return addon.dialogDefinitions().map((dialog) => ({ ...dialog, read: () => read(dialog.name).catch(failure) }));
  } catch (error) {
    return [{ name: "relay", title: "Relay status", read: async () => failure(error) }];
  }
}

/** @param {Api} api @returns {Place} */
function onScreenInV1({ route, state }) {
  const { directory } = state.path;
  const sessionId = "params" in route.current ? route.current.params?.sessionID : undefined;
  if (typeof sessionId !== "string") return { directory };
  let rootSessionId = sessionId;
  for (let parent; (parent = state.session.get(rootSessionId)?.parentID); ) rootSessionId = parent;
  return { directory, sessionId, rootSessionId, shell: state.config.shell || undefined };
}

/** @param {Context} context @returns {Place} */
function onScreenInV2({ ui, data, location }) {
  const [route, { directory }] = [ui.router.current(), location ?? data.location.default()];
  if (route.type !== "session") return { directory };
  const sessionId = route.sessionID;
  return { directory: data.session.get(sessionId)?.location.directory ?? directory, sessionId, rootSessionId: data.session.root(sessionId) };
}

export default {
  id: "opencode-relay",

  /** opencode 1. @param {Api} api */
  async tui(api) {
    const commands = dialogs(() => onScreenInV1(api)).map(({ name, title, read }) => {
      async function run() {
        const message = await read();
        api.ui.dialog.replace(() => api.ui.DialogAlert({ title, message }));
        api.ui.dialog.setSize("large");
      }
      return { name: `opencode-relay.${name}`, title, namespace: "palette", slashName: name, run };
    });
    api.keymap.registerLayer({ commands });
  },

  /** opencode 2. @param {Context} context */
  setup(context) {
    const { dialog, toast } = context.ui;
    const commands = dialogs(() => onScreenInV2(context)).map(({ name, title, read }) => {
      async function run() {
        const closed = dialog.alert({ title, message: await read() });
        dialog.set({ size: "large" });
        await closed;
      }
      return { id: `opencode-relay.${name}`, title, palette: /** @type {const} */ (true), slash: { name }, run };
    });
    context.keymap.layer(() => ({ mode: "global", commands }));
    return context.client.rpc(TOASTS).events.on("toast", ({ data }) => toast.show({ message: String(data.message), variant: "info" }));
  },
};
