// Runs a question in the background, follows it across broken connections, and runs its tool calls.

import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.RESPOOL_URL ?? "http://127.0.0.1:8700/v1",
  apiKey: process.env.RESPOOL_API_KEY ?? "none",
  maxRetries: 8, // enough to wait out a restart
});

const tool: OpenAI.Responses.FunctionTool = {
  type: "function",
  name: "count_letters",
  description: "Counts the letters of a word.",
  parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
  strict: false,
};

function countLetters(args: string): string {
  try {
    return String([...JSON.parse(args).word].length);
  } catch {
    return 'Error: the arguments must be {"word": "..."}.';
  }
}

/** Prints a response's text as it comes, and returns the response once it has ended. */
async function follow(id: string): Promise<OpenAI.Responses.Response> {
  let cursor: number | undefined;
  let printed = 0;
  for (;;) {
    const stream = await client.responses.retrieve(id, { stream: true, starting_after: cursor });
    try {
      for await (const event of stream) {
        cursor = event.sequence_number;
        switch (event.type) {
          case "response.output_text.delta":
            process.stdout.write(event.delta);
            printed += event.delta.length;
            break;
          case "response.completed":
          case "response.incomplete":
          case "response.failed":
            return event.response;
        }
      }
    } catch (error) {
      console.error(`[connection lost: ${error}]`);
    }

    // No terminal event came, which says nothing about the response. Ask.
    await sleep(1000);
    const response = await client.responses.retrieve(id);
    if (response.status !== "queued" && response.status !== "in_progress") {
      process.stdout.write(response.output_text.slice(printed));
      return response;
    }
  }
}

/** Gives how the last response ended. */
async function ask(question: string, tools: OpenAI.Responses.Tool[]): Promise<string> {
  const model = (await client.models.list()).data[0].id;
  let input: OpenAI.Responses.ResponseInput = [{ role: "user", content: question }];
  let previous: string | undefined;
  for (let round = 0; round < 5; round++) {
    const started = await client.responses.create({
      model, input, previous_response_id: previous, tools, max_output_tokens: 1000, background: true,
    });
    const response = await follow(started.id);
    console.log();

    // The status tells how it ended. The event's type does not: a cancel is a response.incomplete too.
    if (response.status === "failed") return `failed: ${response.error?.message}`;
    if (response.status === "cancelled") return "cancelled";

    input = [];
    previous = response.id;
    for (const item of response.output) {
      if (item.type === "function_call" && item.status === "completed") {
        console.error(`[running ${item.name} ${item.arguments}]`);
        input.push({ type: "function_call_output", call_id: item.call_id, output: countLetters(item.arguments) });
      } else if (item.type === "function_call") {
        console.error(`[not running ${item.name}: the call was cut off]`);
      }
    }
    if (input.length === 0) return `${response.status}`;
  }
  return "gave up after five rounds of tool calls";
}

const { values, positionals } = parseArgs({ options: { tool: { type: "boolean" } }, allowPositionals: true });
const ending = await ask(positionals[0] ?? "Why is the sea salty?", values.tool ? [tool] : []);
console.error(`[${ending}]`);
process.exitCode = ending === "completed" ? 0 : 1;
