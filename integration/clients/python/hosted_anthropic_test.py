"""The Anthropic SDK's mcp_servers."""

import unittest

import anthropic
from anthropic.types.beta import BetaMCPToolsetParam, BetaMessage, BetaMessageParam, BetaRequestMCPServerURLDefinitionParam

from hosted import MODEL, URL, lines, sent

client = anthropic.Anthropic()
SERVERS: list[BetaRequestMCPServerURLDefinitionParam] = [{"type": "url", "name": "port", "url": URL, "authorization_token": "secret"}]
TOOLS: list[BetaMCPToolsetParam] = [{"type": "mcp_toolset", "mcp_server_name": "port"}]
BETAS = ["mcp-client-2025-11-20"]


def create(messages: list[BetaMessageParam]) -> BetaMessage:
    return client.beta.messages.create(model=MODEL, max_tokens=100, messages=messages, mcp_servers=SERVERS, tools=TOOLS, betas=BETAS)


def stream(messages: list[BetaMessageParam]) -> BetaMessage:
    helper = client.beta.messages.stream(model=MODEL, max_tokens=100, messages=messages, mcp_servers=SERVERS, tools=TOOLS, betas=BETAS)
    with helper as events:
        return events.get_final_message()


def text(message: BetaMessage) -> str:
    return "".join(block.text for block in message.content if block.type == "text")


class Servers(unittest.TestCase):
    def test_calls_and_the_reply_as_history(self) -> None:
        for ask in create, stream:
            with self.subTest(ask.__name__):
                mark = f"anthropic-{ask.__name__}"
                question: BetaMessageParam = {"role": "user", "content": f"send {mark}; fail b; read"}
                reply = ask([question])
                uses = [block for block in reply.content if block.type == "mcp_tool_use"]
                failed = {block.tool_use_id: block.is_error for block in reply.content if block.type == "mcp_tool_result"}
                self.assertEqual(
                    [(use.server_name, use.name, use.input, failed[use.id]) for use in uses],
                    [("port", "send", {"text": mark}, False), ("port", "fail", {"text": "b"}, True), ("port", "read", {}, False)],
                )
                self.assertEqual((reply.stop_reason, text(reply)), ("end_turn", f"Results: send: {mark}, Error: fail: b, read: "))

                recalled = ask([question, {"role": "assistant", "content": reply.content}, {"role": "user", "content": "recall"}])
                self.assertEqual(lines(text(recalled), "tool"), [f"send: {mark}", "Error: fail: b", "read:"])
                self.assertEqual(sent(mark), 1)

    def test_arguments_that_are_not_json(self) -> None:
        for ask in create, stream:
            with self.subTest(ask.__name__):
                self.assertIn("not a JSON object", text(ask([{"role": "user", "content": "send garbled"}])))
