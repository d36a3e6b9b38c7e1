"""Pydantic AI on the Responses API. The engine's answers are in ../sdk_test.go."""

import asyncio
import base64
import os
import unittest

from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, NativeOutput, UnexpectedModelBehavior
from pydantic_ai.messages import ThinkingPart
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings

ANSWER = "High water: 06:12, 07:40"


class Tide(BaseModel):
    port: str
    time: str


def tide(port: str) -> str:
    """Gives the time of high water."""
    return {"Brest": "06:12", "Cork": "07:40"}[port]


class PydanticAI(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.model = await self.enterAsyncContext(OpenAIResponsesModel("scripted"))

    async def test_stream(self) -> None:
        async with Agent(self.model).run_stream("hello") as run:
            self.assertEqual([text async for text in run.stream_text(delta=True, debounce_by=None)], ["Hello", " there."])
            self.assertEqual(run.usage.total_tokens, 12)
            self.assertIn("A greeting.", repr([part for part in run.response.parts if isinstance(part, ThinkingPart)]))

    async def test_tool_loop(self) -> None:
        chained = OpenAIResponsesModelSettings(openai_previous_response_id="auto")
        for settings in (None, chained, OpenAIResponsesModelSettings(openai_store=False)):
            with self.subTest(settings):
                agent = Agent(self.model, tools=[tide], model_settings=settings)
                result = await agent.run("tides")
                self.assertEqual(result.output, ANSWER)
                recalled = await agent.run("recall", message_history=result.all_messages())
                self.assertEqual(recalled.output.count("tool: "), 2)

    async def test_streamed_tool_loop(self) -> None:
        async with Agent(self.model, tools=[tide]).run_stream("tides") as run:
            self.assertEqual(await run.get_output(), ANSWER)

    async def test_structured_output(self) -> None:
        expected = Tide(port="Brest", time="06:12")
        for output_type in (Tide, NativeOutput(Tide)):
            with self.subTest(output_type):
                agent = Agent(self.model, output_type=output_type)
                self.assertEqual((await agent.run("table")).output, expected)
                async with agent.run_stream("table") as run:
                    self.assertEqual(await run.get_output(), expected)

    async def test_pdf(self) -> None:
        agent = Agent(self.model)
        first = await agent.run([BinaryContent(base64.b64decode(os.environ["PDF_BASE64"]), media_type="application/pdf")])
        recalled = await agent.run("recall", message_history=first.all_messages())
        self.assertIn("High water at 06:12", recalled.output)

    async def test_a_cut_call_is_not_run(self) -> None:
        removed: list[str] = []

        def rm(path: str = "/") -> str:
            """Removes a folder."""
            removed.append(path)
            return "removed"

        agent = Agent(self.model, tools=[rm], retries=0)
        with self.assertRaises(UnexpectedModelBehavior):
            await agent.run("remove-cut")
        with self.assertRaises(UnexpectedModelBehavior):
            async with agent.run_stream("remove-cut") as run:
                await run.get_output()
        self.assertEqual(removed, [])


if __name__ == "__main__":
    unittest.main()
