// Drives Codex's app server as an editor does. It starts a turn, types again while the model is writing, and prints how the turn ends.
// The arguments are Codex's program, its working folder, and the two texts.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

type Message = {
  id?: string;
  method?: string;
  error?: unknown;
  result?: { thread?: { id: string } };
  params?: { threadId: string; turnId: string; item?: { type: string; text?: string }; turn?: { status: string; error: unknown } };
};

const [program, cwd, first, second] = process.argv.slice(2) as [string, string, string, string];
const codex = spawn(program, ["app-server"], { stdio: ["pipe", "pipe", "inherit"] });
const send = (message: object) => codex.stdin.write(`${JSON.stringify(message)}\n`);
const call = (method: string, params: object) => send({ id: method, method, params });
const inputOf = (text: string) => [{ type: "text", text }];

let steered = false;
let answer: string | undefined;
call("initialize", { clientInfo: { name: "test", version: "1" } });
for await (const line of createInterface({ input: codex.stdout })) {
  const { id, method, error, result, params }: Message = JSON.parse(line);
  if (error) throw new Error(line);
  if (id === "initialize") {
    send({ method: "initialized" });
    call("thread/start", { cwd });
  } else if (id === "thread/start") {
    call("turn/start", { threadId: result?.thread?.id, input: inputOf(first) });
  } else if (method === "item/agentMessage/delta" && !steered) {
    steered = true;
    call("turn/steer", { threadId: params?.threadId, expectedTurnId: params?.turnId, input: inputOf(second) });
  } else if (method === "item/completed" && params?.item?.type === "agentMessage") {
    answer = params.item.text;
  } else if (method === "turn/completed") {
    console.log(`${params?.turn?.status}: ${params?.turn?.error ? JSON.stringify(params.turn.error) : answer}`);
    codex.stdin.end();
  }
}
