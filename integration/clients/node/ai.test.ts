// The Vercel AI SDK against respool. The engine's answers are in ../sdk_test.go.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI, openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const model = openai("scripted");
const answer = "High water: 06:12, 07:40";

/** Gives a tool, and the ports that it has been run for. */
function tides() {
  const times: Record<string, string> = { Brest: "06:12", Cork: "07:40" };
  const asked: string[] = [];
  const tide = tool({
    inputSchema: z.object({ port: z.string() }),
    execute: ({ port }) => {
      asked.push(port);
      return times[port];
    },
  });
  return { asked, tools: { tide } };
}

test("generateText takes several steps", async () => {
  const { asked, tools } = tides();
  const result = await generateText({ model, tools, prompt: "tides", stopWhen: stepCountIs(5) });
  assert.deepEqual([result.text, asked], [answer, ["Brest", "Cork"]]);
  assert.deepEqual(result.steps.map((step) => step.finishReason), ["tool-calls", "tool-calls", "stop"]);
});

for (const store of [true, false]) {
  test(`streamText takes several steps and shows reasoning, with store ${store}`, async () => {
    const { asked, tools } = tides();
    const providerOptions = { openai: { store, forceReasoning: true, reasoningSummary: "auto" } };
    const result = streamText({ model, tools, prompt: "tides", stopWhen: stepCountIs(5), providerOptions });
    assert.deepEqual([await result.text, asked], [answer, ["Brest", "Cork"]]);
    assert.deepEqual((await result.steps).map((step) => step.reasoningText), ["Look it up.", "Look it up.", undefined]);
  });
}

test("a later turn finds earlier items by reference", async () => {
  const first = await generateText({ model, prompt: "hello" });
  const messages = [{ role: "user", content: "hello" } as const, ...first.response.messages, { role: "user", content: "recall" } as const];
  assert.equal((await generateText({ model, messages })).text, "user: hello\nassistant: Hello there.\nuser: recall");
});

test("a call cut by the token limit is not run", async () => {
  for (const prompt of ["cut", "unclosed"]) {
    const { asked, tools } = tides();
    const results = [await generateText({ model, tools, prompt }), streamText({ model, tools, prompt })];
    assert.deepEqual(await Promise.all(results.map((result) => result.finishReason)), ["length", "length"]);
    assert.deepEqual(asked, []);
  }
});

// The SDK reads incomplete_details, and neither the response's status nor a call's.
test("a cancelled call is run if its arguments parse", async () => {
  const { asked, tools } = tides();
  let id: string | null = null;
  const noting = createOpenAI({
    fetch: async (...request) => {
      const reply = await fetch(...request);
      id = reply.headers.get("x-respool-response-id");
      return reply;
    },
  });
  const result = streamText({ model: noting("scripted"), tools, prompt: "stall" });
  for await (const part of result.fullStream) {
    if (part.type === "tool-input-delta") assert.equal((await new OpenAI().responses.cancel(id!)).status, "cancelled");
  }
  assert.deepEqual([await result.finishReason, asked], ["tool-calls", ["Brest"]]);
});
