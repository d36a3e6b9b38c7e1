"""openai-python with hosted tools and compaction."""

import unittest
from typing import cast

import openai
from openai.types.responses import Response, ResponseInputParam
from openai.types.responses.response_create_params import ContextManagement

from hosted import LONG, MODEL, URL, lines, release, sent, server

client = openai.OpenAI()


def types(response: Response) -> list[str]:
    return [item.type for item in response.output]


class HostedTools(unittest.TestCase):
    def test_stream_helper_and_its_output_as_history(self) -> None:
        question = "send py-stream; fail b"
        with client.responses.stream(model=MODEL, input=question, tools=[server()], store=False) as stream:
            arguments = [event.arguments for event in stream if event.type == "response.mcp_call_arguments.done"]
            response = stream.get_final_response()
        self.assertEqual(arguments, ['{"text": "py-stream"}', '{"text": "b"}'])
        self.assertEqual(types(response), ["mcp_list_tools", "reasoning", "mcp_call", "mcp_call", "message"])
        self.assertEqual(response.output_text, "Results: send: py-stream, Error: fail: b")

        history = cast(ResponseInputParam, [{"role": "user", "content": question}, *response.output, {"role": "user", "content": "recall"}])
        recalled = client.responses.create(model=MODEL, input=history, tools=[server()], store=False)
        self.assertEqual(lines(recalled.output_text, "tool"), ["send: py-stream", "Error: fail: b"])
        self.assertEqual((types(recalled), sent("py-stream")), (["message"], 1))

    def test_resuming_in_the_middle_of_a_call(self) -> None:
        with client.responses.create(model=MODEL, input="send hold-py", tools=[server()], background=True, stream=True) as first:
            created = next(first)
            assert created.type == "response.created"
            cursor = next(event.sequence_number for event in first if event.type == "response.mcp_call_arguments.done")
        with client.responses.stream(response_id=created.response.id, starting_after=cursor) as stream:
            release("hold-py")
            rest = [event.type for event in stream]
            response = stream.get_final_response()
        self.assertEqual(rest[:2], ["response.mcp_call.completed", "response.output_item.done"])
        self.assertEqual((response.output_text, sent("hold-py")), ("Results: send: hold-py", 1))

    def test_an_approval_and_the_input_items(self) -> None:
        asked = client.responses.create(model=MODEL, input="send py-approved", tools=[server("always")])
        request = asked.output[-1]
        assert request.type == "mcp_approval_request"
        approval: ResponseInputParam = [{"type": "mcp_approval_response", "approval_request_id": request.id, "approve": True}]
        with client.responses.stream(model=MODEL, input=approval, previous_response_id=asked.id, tools=[server("always")]) as stream:
            done = stream.get_final_response()
        self.assertEqual((done.output_text, sent("py-approved")), ("Results: send: py-approved", 1))
        self.assertEqual([item.type for item in client.responses.input_items.list(done.id)], ["mcp_approval_response"])

    def test_a_server_that_cannot_be_listed(self) -> None:
        with self.assertRaises(openai.APIStatusError) as raised:
            client.responses.create(model=MODEL, input="hello", tools=[{**server(), "server_url": URL + "/none"}])
        self.assertEqual((raised.exception.status_code, raised.exception.type), (424, "external_connector_error"))


class Compaction(unittest.TestCase):
    def test_compact_and_its_output_as_input(self) -> None:
        first = client.responses.create(model=MODEL, input="read py-compact", tools=[server()])
        compacted = client.responses.compact(model=MODEL, previous_response_id=first.id)
        self.assertEqual([item.type for item in compacted.output], ["message", "compaction"])
        history = cast(ResponseInputParam, [*compacted.output, {"role": "user", "content": "recall"}])
        recalled = client.responses.create(model=MODEL, input=history).output_text
        self.assertRegex(recalled, r"(?s)^user: read py-compact.*GIST.*recall$")
        self.assertEqual(lines(recalled, "tool"), [])

    def test_stream_helper_over_a_threshold_and_resuming(self) -> None:
        history: ResponseInputParam = [
            {"role": "user", "content": LONG},
            {"role": "assistant", "content": "Noted."},
            {"role": "user", "content": "recall"},
        ]
        threshold: ContextManagement = {"type": "compaction", "compact_threshold": 1000}
        with client.responses.stream(model=MODEL, input=history, context_management=[threshold]) as stream:
            response = stream.get_final_response()
        self.assertEqual(types(response), ["compaction", "message"])
        self.assertIn("GIST", response.output_text)
        self.assertNotIn("old old", response.output_text)
        with client.responses.stream(response_id=response.id, starting_after=2) as stream:
            self.assertEqual(stream.get_final_response().output[0], response.output[0])
