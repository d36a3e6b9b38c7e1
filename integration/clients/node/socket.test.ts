// The WebSocket of openai-node against respool. The engine's answers are in ../sdk_test.go.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import OpenAI from "openai";
import { type ResponsesWebSocketLane, ResponsesWebSocketSession } from "openai/lib/responses/responses-websocket-session";
import type { WebSocketError } from "openai/resources/responses/internal-base";
import { ResponsesWS } from "openai/resources/responses/ws";

const model = "scripted";
const client = new OpenAI();
const letGoOn = (question: string) => fetch(`${process.env.ENGINE_URL}/open/${question}`, { method: "POST" });

async function connect(t: TestContext) {
  const socket = new ResponsesWS(client);
  t.after(() => socket.close());
  await new Promise<void>((opened) => socket.socket.on("open", () => opened()));
  return { socket, session: new ResponsesWebSocketSession(socket, { maxLanes: 4, maxBufferedEvents: 10_000, maxBufferedBytes: 1 << 24 }) };
}

async function readUntil(lane: ResponsesWebSocketLane, type: string) {
  for (;;) {
    const event = await lane.receive();
    assert.notEqual(event.type, "error", JSON.stringify(event));
    if (event.type === type) return event;
  }
}

test("a chain that is not stored is forked into another lane", async (t) => {
  const { session } = await connect(t);
  const [main, fork] = [session.lane("main"), session.lane("fork")];
  main.create({ model, input: "hello", store: false });
  const parent = await main.finalResponse();
  fork.create({ model, input: "recall", store: false, previous_response_id: parent.id });
  assert.equal((await fork.finalResponse()).output_text, "user: hello\nassistant: Hello there.\nuser: recall");

  main.create({ model, input: "hello", previous_response_id: "resp_absent" });
  await assert.rejects(main.finalResponse(), (error: WebSocketError) => JSON.stringify(error.error).includes("previous_response_not_found"));
});

test("a steer gets a successor", async (t) => {
  const { socket, session } = await connect(t);
  const lane = session.lane();
  lane.create({ model, input: "pause-steer", store: false });
  const { id } = ((await readUntil(lane, "response.created")) as OpenAI.Responses.ResponseCreatedEvent).response;
  await readUntil(lane, "response.output_text.delta");
  socket.send({ type: "response.steer", previous_response_id: id, input: "recall" });
  await readUntil(lane, "response.steer.accepted");
  await letGoOn("pause-steer");
  assert.equal((await lane.finalResponse()).id, id);
  assert.equal((await lane.finalResponse()).output_text, "user: pause-steer\nassistant: one two\nuser: recall");
});
