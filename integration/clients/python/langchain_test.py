"""Streaming LangChain against a call that is cut. The engine's answers are in ../sdk_test.go."""

import unittest

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


def models(whole_calls: bool) -> dict[str, BaseChatModel]:
    """Returns a streaming model for each dialect."""
    field = {"whole_calls": whole_calls}
    return {
        "responses": ChatOpenAI(model="scripted", streaming=True, extra_body=field, use_responses_api=True),
        "chat": ChatOpenAI(model="scripted", streaming=True, extra_body=field),
        "messages": ChatAnthropic(model="scripted", streaming=True, model_kwargs={"extra_body": field}),
    }


def removed_by(model: BaseChatModel, question: str) -> list[str]:
    """Runs an agent, and returns the paths that its tool was run for."""
    removed: list[str] = []

    # With a default, the tool would run even for a call that has no arguments.
    @tool
    def rm(path: str = "/") -> str:
        """Removes a folder."""
        removed.append(path)
        return "removed"

    create_agent(model, [rm]).invoke({"messages": [{"role": "user", "content": question}]})
    return removed


class LangChain(unittest.TestCase):
    def expect(self, question: str, whole_calls: bool, paths: list[str]) -> None:
        for dialect, model in models(whole_calls).items():
            with self.subTest(dialect):
                self.assertEqual(removed_by(model, question), paths)

    def test_a_cut_call_is_mended_and_run(self) -> None:
        self.expect("remove-cut", False, ["/data/old"])

    def test_with_whole_calls_a_cut_call_is_not_run(self) -> None:
        self.expect("remove-cut", True, [])

    def test_with_whole_calls_a_whole_call_is_run(self) -> None:
        self.expect("remove-whole", True, ["/data/old reports/2019"])


if __name__ == "__main__":
    unittest.main()
