// opencode 2's server has no toasts, so it sends this event, and the TUI's side of the plugin shows it.

export const TOASTS = /** @type {const} */ ({
  id: "opencode-relay",
  methods: {},
  events: { toast: { schema: { type: "object", properties: { message: { type: "string" } }, required: ["message"] } } },
});
