export const Fanfold = async ({ client }) => {
  if (isSecondCopy()) return {};
  const toast = (message, variant) =>
    client.tui.showToast({ body: { message, variant, duration: 10_000 } }).catch(() => {});
  let wasTaken = true;
  handOverRequests((taken) => {
    if (wasTaken && !taken) toast(bypassed, "warning");
    wasTaken = taken;
  });
  return {
    async config(config) {
      const command = [...hookup.command, "mcp"];
      (config.mcp ??= {}).fanfold = { type: "local", command, environment: hookup.variables };
      // A placeholder that stays empty: with none, opencode would run any !`…` in the user's text.
      for (const { name, description } of commands)
        (config.command ??= {})[name] ??= { description, template: "fanfold $99999" };
    },
    async "chat.headers"({ sessionID }, { headers }) {
      headers[sessionHeader] = sessionID;
    },
    async "command.execute.before"({ command, sessionID, arguments: text }, { parts }) {
      const action = commands.find(({ name }) => name === command)?.action;
      if (!action || !parts[0]?.text?.startsWith("fanfold")) return;
      const message = await run(action, sessionID, text);
      await toast(message, "info");
      throw new Error(message); // the only way to keep a command from calling the model
    },
  };
};
