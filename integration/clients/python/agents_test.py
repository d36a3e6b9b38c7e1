"""The OpenAI Agents SDK against respool. The engine's answers are in ../sdk_test.go."""

import asyncio
import unittest

import agents
from openai import AsyncOpenAI

ANSWER = "High water: 06:12, 07:40"


class Agents(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.asked: list[str] = []

        @agents.function_tool
        def tide(port: str) -> str:
            """Gives the time of high water."""
            self.asked.append(port)
            return {"Brest": "06:12", "Cork": "07:40"}[port]

        self.client = await self.enterAsyncContext(AsyncOpenAI())
        self.agent = agents.Agent(name="Pilot", model=agents.OpenAIResponsesModel("scripted", self.client), tools=[tide])

    async def test_tool_loop_in_a_conversation_session(self) -> None:
        session = agents.OpenAIConversationsSession(openai_client=self.client)
        result = await agents.Runner.run(self.agent, "tides", session=session)
        self.assertEqual((result.final_output, self.asked), (ANSWER, ["Brest", "Cork"]))
        step = ["reasoning", "function_call", "function_call_output"]
        self.assertEqual([item.get("type") for item in await session.get_items()], ["message", *step, *step, "message"])

        recalled = await agents.Runner.run(self.agent, "recall", session=session)
        self.assertEqual(
            recalled.final_output.splitlines(),
            ["user: tides", "assistant:", "tool: 06:12", "assistant:", "tool: 07:40", f"assistant: {ANSWER}", "user: recall"],
        )
        popped = await session.pop_item()
        self.assertEqual(popped and popped.get("role"), "assistant")
        self.assertEqual(len(await session.get_items()), 9)
        await session.clear_session()
        self.assertEqual(await session.get_items(), [])

    async def test_streamed_tool_loop_in_a_server_side_conversation(self) -> None:
        conversation = await self.client.conversations.create()
        result = agents.Runner.run_streamed(self.agent, "tides", conversation_id=conversation.id)
        steps = [event.name async for event in result.stream_events() if event.type == "run_item_stream_event"]
        self.assertEqual((result.final_output, steps.count("tool_output")), (ANSWER, 2))
        self.assertEqual(len([item async for item in self.client.conversations.items.list(conversation.id)]), 8)

    async def test_streamed_run_raises_on_a_cut_call(self) -> None:
        with self.assertRaises(agents.ModelBehaviorError):
            async for _ in agents.Runner.run_streamed(self.agent, "unclosed").stream_events():
                pass
        self.assertEqual(self.asked, [])

    async def test_unstreamed_run_raises_on_a_cut_call(self) -> None:
        with self.assertRaises(agents.ModelBehaviorError):
            await agents.Runner.run(self.agent, "unclosed")
        self.assertEqual(self.asked, [])


if __name__ == "__main__":
    unittest.main()
