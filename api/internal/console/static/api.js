// The console's calls to respool. The key lasts as long as the tab, and travels only as a header.

const keyName = "respool-key";

export const key = {
  get: () => sessionStorage.getItem(keyName),
  set: (value) => sessionStorage.setItem(keyName, value),
  forget: () => sessionStorage.removeItem(keyName),
};

/** Announces "unauthorized" with the server's message, and "outage" with a message or with null once it is over. */
export const connection = new EventTarget();

const announce = (type, detail) => connection.dispatchEvent(new CustomEvent(type, { detail }));

/** A request that would be refused again. */
export class Refusal extends Error {}

async function send(path, signal, body) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  const reply = await fetch(path, { signal, headers, cache: "no-store", ...post });
  if (reply.ok) {
    announce("outage", null);
    return reply;
  }
  const envelope = await reply.json().catch(() => null);
  signal.throwIfAborted();
  const message = envelope?.error?.message ?? `HTTP ${reply.status}`;
  if (reply.status === 401) announce("unauthorized", message);
  throw reply.status < 500 ? new Refusal(message) : new Error(message);
}

export const call = async (path, signal, body) => (await send(path, signal, body)).json();

/** Repeats a step, through outages, until it returns true, is refused, or its page is left. */
export async function repeat(signal, milliseconds, step, refused = () => {}) {
  while (!signal.aborted) {
    try {
      if (await step()) return;
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal) return refused(error);
      announce("outage", error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

const terminal = new Set(["response.completed", "response.incomplete", "response.failed"]);

/** Gives a response's events from its first, in batches. A broken stream is resumed where it stopped. */
export function follow(id, signal, take) {
  let last = -1;
  return repeat(signal, 1000, async () => {
    const reply = await send(`/v1/responses/${id}?stream=true&starting_after=${last}`, signal);
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read();
      if (done) return false;
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      const events = lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice("data: ".length)));
      if (events.length === 0) continue;
      last = events.at(-1).sequence_number;
      take(events);
      if (terminal.has(events.at(-1).type)) return true;
    }
  });
}
