// The Vercel AI SDK against a call that is cut. The engine's answers are in ../sdk_test.go.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const whole = "/data/old reports/2019";

/** Streams one step, and returns the paths that the tool was run for. It cancels the response if the prompt asks it to. */
async function removedBy(dialect: "responses" | "chat", prompt: string, wholeCalls: boolean) {
  let id: string | null = null;
  const provider = createOpenAI({
    fetch: async (url, request) => {
      const body = JSON.stringify({ ...JSON.parse(request!.body as string), whole_calls: wholeCalls, store: true });
      const reply = await fetch(url, { ...request, body });
      id = reply.headers.get("x-respool-response-id");
      return reply;
    },
  });
  const removed: string[] = [];
  // With a default, the tool would run even for a call that has no arguments.
  const rm = tool({ inputSchema: z.object({ path: z.string().default("/") }), execute: ({ path }) => removed.push(path) });
  // Whole calls show no arguments to wait for. The engine sends its text in the same chunk as them.
  const sign = wholeCalls ? "text-delta" : "tool-input-delta";
  const result = streamText({ model: provider[dialect]("scripted"), tools: { rm }, prompt, onError: () => {} });
  for await (const part of result.fullStream) {
    if (prompt.endsWith("cancel") && part.type === sign) await new OpenAI().responses.cancel(id!);
  }
  return removed;
}

// What the SDK runs without whole calls, by how the call was cut.
const cuts = {
  "remove-cut": { responses: [], chat: [] },
  "remove-cut-cancel": { responses: [], chat: [] },
  "remove-unclosed": { responses: [], chat: [] },
  "remove-unclosed-cancel": { responses: [whole], chat: [] },
};

for (const dialect of ["responses", "chat"] as const) {
  for (const [prompt, runs] of Object.entries(cuts)) {
    test(`${prompt} in ${dialect} runs ${runs[dialect].length} calls, and none with whole calls`, async () => {
      assert.deepEqual(await removedBy(dialect, prompt, false), runs[dialect]);
      assert.deepEqual(await removedBy(dialect, prompt, true), []);
    });
  }
  test(`with whole calls, a whole call in ${dialect} is run`, async () => {
    assert.deepEqual(await removedBy(dialect, "remove-whole", true), [whole]);
  });
}
