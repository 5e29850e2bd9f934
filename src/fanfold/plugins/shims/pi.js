// A model request over a WebSocket can't be folded, and when one fails pi uses HTTP.
function refuseWebSockets() {
  if (!globalThis.WebSocket || globalThis.WebSocket.refusesModels) return;
  globalThis.WebSocket = class extends globalThis.WebSocket {
    static refusesModels = true;
    constructor(url, options) {
      if (options?.headers?.[sessionHeader]) throw new Error("fanfold folds over HTTP");
      super(url, options);
    }
  };
}

export default (pi) => {
  if (isSecondCopy()) return;
  const [command, ...args] = [...hookup.command, "mcp"];
  pi.registerMcpServer("fanfold", { command, args, env: hookup.variables, exposure: "direct" });

  // In a thread, requests carry only what is new, which leaves nothing to pin to or to archive.
  pi.on("turn_start", (_, { model }) => {
    if (model?.api === "anthropic-messages")
      model.compat = { ...model.compat, supportsMessageThreads: false };
  });

  let wasTaken = true;
  pi.on("before_provider_headers", (event, ctx) => {
    // Each time, since pi may have installed a fetch of its own meanwhile.
    handOverRequests((taken) => (wasTaken = taken));
    refuseWebSockets();
    event.headers[sessionHeader] = ctx.sessionManager.getSessionId();
  });

  for (const { action, name, description } of commands) {
    const handler = async (text, ctx) =>
      ctx.ui.notify(await run(action, ctx.sessionManager.getSessionId(), text), "info");
    pi.registerCommand(name, { description, handler });
  }

  let timer, input_tokens;
  const showStatus = async (ctx) => {
    const session_id = ctx.sessionManager.getSessionId();
    const state = { session_id, context_window: { current_usage: { input_tokens } } };
    const line = wasTaken ? await fanfold(["status"], state).catch(() => "") : bypassed;
    ctx.ui.setStatus("fanfold", line.trim() || "fanfold: no status; try `fanfold doctor`");
  };
  const update = (ctx) => void (ctx.hasUI && showStatus(ctx).catch(() => {}));
  pi.on("session_start", (_, ctx) => {
    update(ctx);
    timer = setInterval(update, refresh * 1000, ctx).unref();
  });
  pi.on("turn_end", ({ message: { usage } }, ctx) => {
    input_tokens = usage && usage.input + usage.cacheRead + usage.cacheWrite;
    update(ctx);
  });
  pi.on("session_shutdown", () => clearInterval(timer));
};
