// openai-node with hosted tools and compaction. The engine's answers are in ../hosted_test.go.

import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";

type Input = OpenAI.Responses.ResponseInput;

const model = "gpt-local";
const client = new OpenAI();
const server = (require_approval: "always" | "never"): OpenAI.Responses.Tool[] => [
  { type: "mcp", server_label: "port", server_url: process.env.MCP_URL, require_approval },
];
const tools = server("never");

const sent = async (text: string) => Number(await (await fetch(`${process.env.MCP_HOST}/sent/${text}`)).text());
const release = (text: string) => fetch(`${process.env.MCP_HOST}/release/${text}`, { method: "POST" });
const types = (items: { type: string }[]) => items.map((item) => item.type);
const user = (content: string) => ({ role: "user", content }) as const;

test("the stream helper, and its output as history", async () => {
  const question = user("send node-stream; fail b");
  const response = await client.responses.stream({ model, input: [question], tools, store: false }).finalResponse();
  assert.deepEqual(types(response.output), ["mcp_list_tools", "reasoning", "mcp_call", "mcp_call", "message"]);
  assert.equal(response.output_text, "Results: send: node-stream, Error: fail: b");

  const recalled = await client.responses.create({ model, input: [question, ...(response.output as Input), user("recall")], tools });
  assert.match(recalled.output_text, /tool: send: node-stream\n(.*\n)?tool: Error: fail: b\n/);
  assert.equal(await sent("node-stream"), 1);
});

test("resuming in the middle of a call", async () => {
  let response_id = "";
  let starting_after = 0;
  for await (const event of await client.responses.create({ model, input: "send hold-node", tools, background: true, stream: true })) {
    if (event.type === "response.created") response_id = event.response.id;
    starting_after = event.sequence_number;
    if (event.type === "response.mcp_call_arguments.done") break;
  }
  const stream = client.responses.stream({ response_id, starting_after });
  const rest: string[] = [];
  stream.on("event", (event) => rest.push(event.type));
  await release("hold-node");
  assert.equal((await stream.finalResponse()).output_text, "Results: send: hold-node");
  assert.deepEqual(rest.slice(0, 2), ["response.mcp_call.completed", "response.output_item.done"]);
  assert.equal(await sent("hold-node"), 1);
});

test("an approval", async () => {
  const tools = server("always");
  const asked = await client.responses.stream({ model, input: "send node-approved", tools }).finalResponse();
  const input: Input = [{ type: "mcp_approval_response", approval_request_id: asked.output.at(-1)!.id!, approve: true }];
  const done = await client.responses.stream({ model, input, tools, previous_response_id: asked.id }).finalResponse();
  assert.equal(done.output_text, "Results: send: node-approved");
  assert.equal(await sent("node-approved"), 1);
});

test("compact, and its output as input", async () => {
  const first = await client.responses.create({ model, input: "read node-compact", tools });
  const compacted = await client.responses.compact({ model, previous_response_id: first.id });
  assert.deepEqual(types(compacted.output), ["message", "compaction"]);
  const recalled = await client.responses.create({ model, input: [...(compacted.output as Input), user("recall")] });
  assert.match(recalled.output_text, /^user: read node-compact.*GIST.*recall$/s);
  assert.doesNotMatch(recalled.output_text, /tool:/);
});

test("the stream helper over a threshold, and resuming", async () => {
  const input: Input = [user("old ".repeat(1500)), { role: "assistant", content: "Noted." }, user("recall")];
  const context_management = [{ type: "compaction", compact_threshold: 1000 }];
  const response = await client.responses.stream({ model, input, context_management }).finalResponse();
  assert.deepEqual(types(response.output), ["compaction", "message"]);
  assert.match(response.output_text, /GIST/);
  assert.doesNotMatch(response.output_text, /old old/);
  const resumed = await client.responses.stream({ response_id: response.id, starting_after: 2 }).finalResponse();
  assert.deepEqual(resumed.output[0], response.output[0]);
});
