"""LangChain with a hosted MCP tool, and with compaction."""

import unittest

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_openai import ChatOpenAI

from hosted import LONG, MODEL, URL, lines, sent, server


class LangChain(unittest.TestCase):
    def test_calls_and_a_later_turn(self) -> None:
        for streaming in False, True:
            servers = [{"type": "url", "name": "port", "url": URL}]
            models = {
                "responses": ChatOpenAI(model=MODEL, streaming=streaming).bind_tools([dict(server())]),
                "standard-blocks": ChatOpenAI(model=MODEL, streaming=streaming, output_version="v1").bind_tools([dict(server())]),
                "messages": ChatAnthropic(model=MODEL, streaming=streaming, mcp_servers=servers),
            }
            for name, model in models.items():
                mark = f"langchain-{name}-{streaming}"
                with self.subTest(mark):
                    question = HumanMessage(f"send {mark}; fail b; read")
                    reply = model.invoke([question])
                    self.assertEqual(reply.text, f"Results: send: {mark}, Error: fail: b, read: ")
                    recalled = model.invoke([question, reply, HumanMessage("recall")])
                    # A stream's calls are kept in the order in which they ended.
                    self.assertCountEqual(lines(recalled.text, "tool"), [f"send: {mark}", "Error: fail: b", "read:"])
                    self.assertEqual(sent(mark), 1)

    def test_an_approval(self) -> None:
        for streaming in False, True:
            mark = f"langchain-approved-{streaming}"
            with self.subTest(mark):
                model = ChatOpenAI(model=MODEL, streaming=streaming).bind_tools([dict(server("always"))])
                history: list[BaseMessage] = [HumanMessage(f"send {mark}")]
                history.append(model.invoke(history))
                request = history[-1].content[-1]
                assert isinstance(request, dict)
                history.append(HumanMessage([{"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}]))
                history.append(model.invoke(history))
                self.assertEqual(history[-1].text, f"Results: send: {mark}")
                self.assertEqual(lines(model.invoke([*history, HumanMessage("recall")]).text, "tool"), [f"send: {mark}"])
                self.assertEqual(sent(mark), 1)

    def test_compaction(self) -> None:
        for streaming in False, True:
            with self.subTest(streaming=streaming):
                model = ChatOpenAI(model=MODEL, streaming=streaming, context_management=[{"type": "compaction", "compact_threshold": 1000}])
                question = HumanMessage(LONG)
                recalled = model.invoke([question, model.invoke([question]), HumanMessage("recall")])
                self.assertIn("GIST", recalled.text)
                self.assertEqual(recalled.text.count("Results:"), 1, "the first turn's item was enough, so its answer is still there")
