"""The Anthropic Python SDK against respool. The engine's answers are in ../sdk_test.go."""

import unittest

import anthropic
from anthropic.types import MessageParam, ThinkingConfigParam, ToolParam

MODEL = "scripted"
TIMES = {"Brest": "06:12", "Cork": "07:40"}
TIDE: ToolParam = {"name": "tide", "input_schema": {"type": "object", "properties": {"port": {"type": "string"}}}}
THINKING: ThinkingConfigParam = {"type": "adaptive"}
client = anthropic.Anthropic()


def ask(question: str) -> list[MessageParam]:
    return [{"role": "user", "content": question}]


class Messages(unittest.TestCase):
    def test_create(self) -> None:
        message = client.messages.create(model=MODEL, max_tokens=100, messages=ask("hello"))
        self.assertEqual([block.to_dict() for block in message.content], [{"type": "text", "text": "Hello there."}])
        self.assertEqual(message.stop_reason, "end_turn")
        usage = message.usage
        self.assertEqual((usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens), (5, 4, 3))

    def test_stream_helper(self) -> None:
        with client.messages.stream(model=MODEL, max_tokens=100, messages=ask("hello"), thinking=THINKING) as stream:
            self.assertEqual("".join(stream.text_stream), "Hello there.")
            message = stream.get_final_message()
        self.assertEqual([block.type for block in message.content], ["thinking", "text"])
        self.assertEqual((message.stop_reason, message.usage.input_tokens, message.usage.output_tokens), ("end_turn", 5, 3))

    def test_streamed_tool_loop(self) -> None:
        messages = ask("tides")
        for port in TIMES:
            with client.messages.stream(model=MODEL, max_tokens=100, messages=messages, tools=[TIDE], thinking=THINKING) as stream:
                message = stream.get_final_message()
            call = message.content[-1]
            assert call.type == "tool_use"
            self.assertEqual((message.stop_reason, call.input), ("tool_use", {"port": port}))
            messages.append({"role": "assistant", "content": message.content})
            messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": TIMES[port]}]})
        with client.messages.stream(model=MODEL, max_tokens=100, messages=messages, tools=[TIDE]) as stream:
            self.assertEqual(stream.get_final_text(), "High water: 06:12, 07:40")

    def test_tool_runner(self) -> None:
        @anthropic.beta_tool
        def tide(port: str) -> str:
            """Gives the time of high water."""
            return TIMES[port]

        runner = client.beta.messages.tool_runner(
            model=MODEL, max_tokens=100, messages=[{"role": "user", "content": "tides"}], tools=[tide]
        )
        self.assertEqual([block.text for block in runner.until_done().content if block.type == "text"], ["High water: 06:12, 07:40"])

    def test_only_the_stop_reason_tells_of_a_cut_call(self) -> None:
        with client.messages.stream(model=MODEL, max_tokens=100, messages=ask("cut"), tools=[TIDE]) as stream:
            message = stream.get_final_message()
        self.assertEqual((message.stop_reason, [block.type for block in message.content]), ("max_tokens", ["tool_use"]))

    def test_tool_runner_does_not_run_a_cut_call(self) -> None:
        asked: list[str] = []

        @anthropic.beta_tool
        def tide(port: str = "") -> str:
            """Gives the time of high water."""
            asked.append(port)
            return "noon"

        runner = client.beta.messages.tool_runner(
            model=MODEL, max_tokens=100, messages=[{"role": "user", "content": "cut"}], tools=[tide], max_iterations=2
        )
        self.assertEqual((runner.until_done().stop_reason, asked), ("max_tokens", []))

    def test_failure_raises_in_a_stream(self) -> None:
        with self.assertRaises(anthropic.APIStatusError):
            with client.messages.stream(model=MODEL, max_tokens=100, messages=ask("break")) as stream:
                stream.until_done()

    def test_count_tokens(self) -> None:
        self.assertEqual(client.messages.count_tokens(model=MODEL, messages=ask("one two three")).input_tokens, 3)


if __name__ == "__main__":
    unittest.main()
