let ordered = false; // the next compaction is a /fold, which never falls back to a summary

async function ask($, order) {
  const [session, model] = [await $.session.id(), await $.session.model()];
  const stdin = JSON.stringify({ ...order, session, model, url: installed.url });
  const options = { stdin, env: installed.variables, timeoutMs: 600_000 };
  const done = await $.process.run([...installed.command, "here", "-"], options);
  if (done.exitCode) throw new Error(done.stderr.trim());
  return JSON.parse(done.stdout);
}

// Under managed settings, Claude Code skips a user's hook on compaction.
async function isManaged($) {
  return Object.keys(await $.settings.read({ source: "policy" })).length > 0;
}

async function run($, action, text) {
  if (!suppliesFolds) return (await ask($, { action, text })).text;
  if (await isManaged($)) return "Under managed settings, only the proxy can fold.";
  if (action !== "fold")
    return (await ask($, { action, text, rows: await $.session.messages() })).text;
  ordered = true;
  $.clock.after(0, () => $.command.run({ command: "compact", args: text }));
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    const folds = suppliesFolds && !(await isManaged($));
    await $.env.set("$PLUGIN_VARIABLE", folds ? "1" : undefined);
    await $.env.set("$PROXY_VARIABLE", suppliesFolds ? undefined : installed.url);
    for (const { name, description, hint } of commands)
      await $.command.register({ name, description, argumentHint: hint || undefined });
    return next(e);
  });

  on("command.run", { command: /^fold(-|$)/ }, async ($, e, next) => {
    const action = commands.find(({ name }) => name === e.command)?.action;
    if (!action) return next(e);
    const text = await run($, action, e.args).catch((error) => error.message);
    return { text, isTextDisplayOnly: true };
  });

  if (suppliesFolds)
    on("session.compact", async ($, e, next) => {
      if (e.trigger === "precompute") return { skip: "fanfold folds without a model" };
      const order = { action: "compact", text: e.instructions, agent: e.agentId, rows: e.messages };
      const onlyFold = ordered;
      ordered = false;
      const { messages, problem } = await ask($, order).catch((error) => ({ problem: error.message }));
      if (!messages) return onlyFold ? { skip: problem ?? "a fold would free nothing" } : next(e);
      return { messages: messages.map((row) => (Number.isInteger(row) ? e.messages[row] : row)) };
    });
}
