"""pydantic-ai with its native MCP tool, and with compaction."""

import asyncio
import unittest

from openai import AsyncOpenAI
from pydantic_ai import Agent, MCPServerTool, ModelMessage
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.openai import OpenAICompaction, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.providers.openai import OpenAIProvider

from hosted import LONG, MODEL, URL, lines, sent


async def ask(agent: Agent, question: str, history: list[ModelMessage], streamed: bool) -> str:
    """Returns the answer, and adds the turn to the history."""
    if streamed:
        async with agent.run_stream(question, message_history=history) as stream:
            answer = await stream.get_output()
            history[:] = stream.all_messages()
            return answer
    result = await agent.run(question, message_history=history)
    history[:] = result.all_messages()
    return result.output


class PydanticAI(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.model = OpenAIResponsesModel(MODEL, provider=OpenAIProvider(openai_client=await self.enterAsyncContext(AsyncOpenAI())))

    def with_server(self, settings: OpenAIResponsesModelSettings) -> Agent:
        return Agent(self.model, capabilities=[NativeTool(MCPServerTool(id="port", url=URL))], model_settings=settings)

    async def test_a_later_turn_has_the_results(self) -> None:
        # pydantic-ai sends a call back without its result, for the server to look up by the id.
        agent = self.with_server({"openai_send_reasoning_ids": True})
        for streamed in False, True:
            with self.subTest(streamed=streamed):
                mark, history = f"pydantic-{streamed}", []
                answer = await ask(agent, f"send {mark}; fail b; read", history, streamed)
                self.assertEqual(answer, f"Results: send: {mark}, Error: fail: b, read: ")
                recalled = await ask(agent, "recall", history, streamed)
                self.assertEqual(lines(recalled, "tool"), [f"send: {mark}", "Error: fail: b", "read:"])
                self.assertEqual(sent(mark), 1)

    async def test_by_default_a_later_turn_has_no_calls(self) -> None:
        agent, history = self.with_server({}), []
        await ask(agent, "read a", history, streamed=False)
        recalled = await ask(agent, "recall", history, streamed=False)
        self.assertEqual((lines(recalled, "tool"), lines(recalled, "assistant")), ([], ["Results: read: a"]))

    async def test_compaction(self) -> None:
        modes = {"threshold": OpenAICompaction(token_threshold=1000), "route": OpenAICompaction(message_count_threshold=2)}
        for mode, compaction in modes.items():
            for streamed in False, True:
                with self.subTest(mode, streamed=streamed):
                    agent, history = Agent(self.model, capabilities=[compaction]), []
                    await ask(agent, LONG, history, streamed)
                    recalled = await ask(agent, "recall", history, streamed)
                    self.assertIn("GIST", recalled)
                    self.assertNotIn("old old", recalled)
