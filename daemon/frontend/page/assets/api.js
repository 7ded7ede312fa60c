// Calls the daemon's public endpoints. Paths are relative, so that the page works behind a proxy's path prefix.

const POLL_TIMEOUT_MS = 5000;
// Longer than a request may wait in the daemon's queue by default.
const REPLY_SILENCE_MS = 15 * 60 * 1000;
// Daemons behind different path prefixes share an origin, and so its storage.
const KEY_ITEM = `drover-key:${location.pathname}`;

// A browser that blocks storage throws. The key then lasts until the page is reloaded.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = withStorage((storage) => storage.getItem(KEY_ITEM)) ?? "";

export const currentKey = () => key;

export function setKey(value) {
  key = value;
  withStorage((storage) => storage.setItem(KEY_ITEM, value));
}

export class HttpError extends Error {
  constructor(status, message) {
    super(message ?? `the server answered with status ${status}`);
    this.status = status;
  }
}

async function call(path, options) {
  // Authorization is left to a proxy's own login.
  const headers = { ...options.headers, ...(key && { "x-api-key": key }) };
  const response = await fetch(path, { ...options, headers, cache: "no-store", redirect: "error" });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new HttpError(response.status, body?.error?.message);
}

const get = (path) => call(path, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });

export const getJson = async (path) => (await get(path)).json();

export const getText = async (path) => (await get(path)).text();

// Whether the key has the role for an endpoint, even one that does not take GET: the daemon checks the key first.
export async function mayCall(path) {
  try {
    await getText(path);
  } catch (error) {
    if (error.status !== 403 && error.status !== 405) throw error;
    return error.status === 405;
  }
  return true;
}

// Yields the chunks of a streamed chat completion, until `controller` is aborted. Throws if the reply is incomplete.
export async function* streamChat(model, messages, controller) {
  const watch = () => setTimeout(() => controller.abort(new Error("the daemon sent nothing")), REPLY_SILENCE_MS);
  let timer = watch();
  try {
    const response = await call("v1/chat/completions", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ model, messages, stream: true, stream_options: { include_usage: true } }),
      signal: controller.signal,
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let partial = ""; ; ) {
      const { value, done } = await reader.read();
      if (done) throw new Error("the connection closed before the reply was complete");
      clearTimeout(timer);
      timer = watch();
      const lines = (partial + value).split("\n");
      partial = lines.pop();
      for (const line of lines.filter((one) => one.startsWith("data: "))) {
        if (line === "data: [DONE]") return;
        const chunk = JSON.parse(line.slice("data: ".length));
        if (chunk.error) throw new Error(chunk.error.message);
        yield chunk;
      }
    }
  } finally {
    clearTimeout(timer);
  }
}
