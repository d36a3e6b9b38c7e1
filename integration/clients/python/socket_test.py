"""The WebSockets of openai-python and of the Agents SDK against respool. The engine's answers are in ../sdk_test.go."""

import asyncio
import os
import unittest
import urllib.request

import agents
from openai import OpenAI
from openai.lib.responses_websocket import (
    ResponsesWebSocketError,
    ResponsesWebSocketLimits,
    ResponsesWebSocketSession,
)
from openai.resources.responses.responses import ResponsesConnection
from openai.types.responses import Response, ResponsesServerEvent

MODEL = "scripted"


def let_go_on(question: str) -> None:
    urllib.request.urlopen(f"{os.environ['ENGINE_URL']}/open/{question}", data=b"").close()


def read_until(connection: ResponsesConnection, kind: str) -> list[ResponsesServerEvent]:
    seen = []
    for event in connection:
        assert event.type != "error", event
        seen.append(event)
        if event.type == kind:
            return seen
    raise AssertionError(f"the socket closed before {kind}")


def completed(connection: ResponsesConnection) -> Response:
    event = read_until(connection, "response.completed")[-1]
    assert event.type == "response.completed"
    return event.response


def created_id(seen: list[ResponsesServerEvent]) -> str:
    return next(event.response.id for event in seen if event.type == "response.created")


class Sockets(unittest.TestCase):
    def setUp(self) -> None:
        self.client = self.enterContext(OpenAI())
        self.connection = self.enterContext(self.client.responses.connect())

    def test_a_chain_that_is_not_stored(self) -> None:
        self.connection.response.create(model=MODEL, input="hello", store=False)
        first = completed(self.connection)
        self.connection.response.create(model=MODEL, input="recall", store=False, previous_response_id=first.id)
        self.assertEqual(completed(self.connection).output_text, "user: hello\nassistant: Hello there.\nuser: recall")

    def test_steering(self) -> None:
        self.connection.response.create(model=MODEL, input="pause-steer", store=False)
        response_id = created_id(read_until(self.connection, "response.output_text.delta"))
        self.connection.send({"type": "response.steer", "previous_response_id": response_id, "input": "recall"})
        read_until(self.connection, "response.steer.accepted")
        let_go_on("pause-steer")
        self.assertEqual(completed(self.connection).id, response_id)
        self.assertEqual(completed(self.connection).output_text, "user: pause-steer\nassistant: one two\nuser: recall")

    def test_a_closed_socket_is_resumed_over_http(self) -> None:
        self.connection.response.create(model=MODEL, input="pause-resume")
        seen = read_until(self.connection, "response.output_text.delta")
        last = seen[-1]
        assert last.type == "response.output_text.delta"
        self.connection.close()
        with self.client.responses.retrieve(created_id(seen), stream=True, starting_after=last.sequence_number) as rest:
            let_go_on("pause-resume")
            self.assertEqual([event.delta for event in rest if event.type == "response.output_text.delta"], ["two"])

    def test_lanes(self) -> None:
        limits = ResponsesWebSocketLimits(
            max_lanes=4, max_events_per_lane=10_000, max_events=10_000, max_bytes_per_lane=1 << 24, max_bytes=1 << 24
        )
        session = self.enterContext(ResponsesWebSocketSession(self.connection, limits=limits))
        slow, quick = session.lane("slow"), session.lane("quick")
        slow.send({"type": "response.create", "model": MODEL, "input": "pause-lane"})
        quick.send({"type": "response.create", "model": MODEL, "input": "hello", "previous_response_id": "resp_absent"})
        with self.assertRaises(ResponsesWebSocketError) as refusal:
            quick.get_final_response()
        self.assertIn("previous_response_not_found", refusal.exception.event.to_json())
        quick.send({"type": "response.create", "model": MODEL, "input": "hello"})
        self.assertEqual(quick.get_final_response().output_text, "Hello there.")
        let_go_on("pause-lane")
        self.assertEqual(slow.get_final_response().output_text, "one two")


class Agents(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)

        @agents.function_tool
        def tide(port: str) -> str:
            """Gives the time of high water."""
            return {"Brest": "06:12", "Cork": "07:40"}[port]

        self.agent = agents.Agent(name="Pilot", model=MODEL, tools=[tide], model_settings=agents.ModelSettings(store=False))

    async def test_a_session_chains_responses_that_are_not_stored(self) -> None:
        async with agents.responses_websocket_session() as session:
            first = await session.run(self.agent, "tides", auto_previous_response_id=True)
            self.assertEqual(first.final_output, "High water: 06:12, 07:40")
            second = session.run_streamed(self.agent, "recall", previous_response_id=first.last_response_id)
            async for _ in second.stream_events():
                pass
        self.assertEqual(
            second.final_output.splitlines(),
            ["user: tides", "assistant:", "tool: 06:12", "assistant:", "tool: 07:40", f"assistant: {first.final_output}", "user: recall"],
        )


if __name__ == "__main__":
    unittest.main()
