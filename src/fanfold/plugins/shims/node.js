import { execFile } from "node:child_process";

const hookup = JSON.parse(process.env[hookupVariable] || "null") ?? installed;

// Resolves to what the command printed. The input goes as JSON, and never through a shell.
function fanfold(words, input) {
  const [program, ...rest] = hookup.command;
  const env = { ...process.env, ...hookup.variables };
  return new Promise((resolve, reject) => {
    const done = (error, out, err) => (error ? reject(new Error(err || error.message)) : resolve(out));
    const { stdin } = execFile(program, [...rest, ...words], { env }, done);
    stdin.on("error", () => {}).end(JSON.stringify(input));
  });
}

function run(action, session, text) {
  return fanfold(["here", "-"], { action, session, text, url: hookup.url }).then(
    (out) => JSON.parse(out).text,
    (error) => error.message.trim(),
  );
}

// Under `fanfold run` after `fanfold on`, the client loads two copies.
function isSecondCopy() {
  return (globalThis[Symbol.for("fanfold")] ??= installed.url) !== installed.url;
}

// It knocks first: the port of a service that can't be started stays open, and never answers.
async function relay(fetch, url, init) {
  const signal = () => AbortSignal.any([AbortSignal.timeout(20_000), init.signal].filter(Boolean));
  const knock = () => fetch(`${hookup.relay}/`, { method: "HEAD", signal: signal() });
  const send = () => fetch(`${hookup.relay}/${`${url}`.replace("://", "/")}`, init);
  await knock();
  return send().catch(() => knock().then(send)); // a service that crashed is started again
}

// Hands each finished model request to the proxy, so the client keeps its real base URL.
// `tell` hears whether fanfold took it.
function handOverRequests(tell) {
  const direct = globalThis.fetch;
  globalThis[Symbol.for("fanfold.tell")] = tell; // the wrapper outlasts a reload of the plug-in
  if (direct.handsOver) return;
  const handOver = async (url, init) => {
    const headers = new Headers(init?.headers);
    const signed = headers.get("authorization")?.startsWith("AWS4-");
    const proxied = [hookup, installed].some((each) => `${url}`.startsWith(`${each.url}/`));
    if (!headers.has(sessionHeader) || url instanceof Request || signed || proxied)
      return direct(url, init);
    const response = await relay(direct, url, init).catch(() => init.signal?.throwIfAborted());
    const taken = Boolean(response && !response.headers.has(declinedHeader));
    globalThis[Symbol.for("fanfold.tell")](taken);
    return taken ? response : direct(url, init);
  };
  globalThis.fetch = Object.assign(handOver, direct, { handsOver: true });
}
