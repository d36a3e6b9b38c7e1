"""LangChain on the Responses API. The engine's answers are in ../sdk_test.go."""

import os
import unittest

from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


class Tide(BaseModel):
    port: str
    time: str


@tool
def tide(port: str) -> str:
    """Gives the time of high water."""
    return {"Brest": "06:12", "Cork": "07:40"}[port]


model = ChatOpenAI(model="scripted", use_responses_api=True, reasoning={"summary": "auto"})


class LangChain(unittest.TestCase):
    def test_stream(self) -> None:
        chunks = list(model.stream("hello"))
        self.assertEqual([chunk.text for chunk in chunks if chunk.text], ["Hello", " there."])
        whole = sum(chunks[1:], chunks[0])
        self.assertEqual([block["reasoning"] for block in whole.content_blocks if block["type"] == "reasoning"], ["A greeting."])
        self.assertEqual(whole.usage_metadata and whole.usage_metadata["total_tokens"], 12)

    def test_tool_loop(self) -> None:
        for settings in ({}, {"streaming": True}, {"store": False}, {"use_previous_response_id": True}):
            with self.subTest(settings):
                agent = create_agent(model.model_copy(update=settings), [tide])
                messages = agent.invoke({"messages": [HumanMessage("tides")]})["messages"]
                self.assertEqual(messages[-1].text, "High water: 06:12, 07:40")
                recalled = agent.invoke({"messages": [*messages, HumanMessage("recall")]})["messages"][-1]
                self.assertEqual(recalled.text.count("tool: "), 2)

    def test_structured_output(self) -> None:
        expected = Tide(port="Brest", time="06:12")
        for method in ("json_schema", "function_calling"):
            with self.subTest(method):
                structured = model.with_structured_output(Tide, method=method)
                self.assertEqual(structured.invoke("table"), expected)
                self.assertEqual(list(structured.stream("table"))[-1], expected)
        agent = create_agent(model, response_format=ProviderStrategy(Tide))
        self.assertEqual(agent.invoke({"messages": [HumanMessage("table")]})["structured_response"], expected)

    def test_pdf(self) -> None:
        file = {"type": "file", "base64": os.environ["PDF_BASE64"], "mime_type": "application/pdf", "filename": "tides.pdf"}
        answer = model.invoke([HumanMessage([file]), AIMessage("So."), HumanMessage("recall")])
        self.assertIn("High water at 06:12", answer.text)


if __name__ == "__main__":
    unittest.main()
