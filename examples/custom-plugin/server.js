// A plugin of your own on top of the API, for opencode 1 and 2: it tells the model which projects exist.
// It guards nothing. Copy this folder to where opencode-relay-plugin is installed, and list it under "plugin".

import { listProjects } from "opencode-relay-plugin";

export const context = () => `The user's projects: ${listProjects().map((project) => project.name).join(", ")}.`;

export default {
  id: "projects-in-context",

  // opencode 1
  server: async () => ({
    async "experimental.chat.system.transform"(_, { system }) {
      system[0] += `\n\n${context()}`;
    },
  }),

  // opencode 2
  async setup({ session }) {
    await session.hook("context", ({ system }) => void system.push({ type: "text", text: context() }));
  },
};
