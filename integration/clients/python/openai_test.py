"""openai-python against respool. The engine's answers are in ../sdk_test.go."""

import http.server
import os
import queue
import threading
import unittest
import urllib.parse
import urllib.request

import openai
from openai.types.responses import Response

MODEL = "scripted"
client = openai.OpenAI()
deliveries: queue.Queue[tuple[bytes, dict[str, str]]] = queue.Queue()


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        deliveries.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response_only(204)
        self.end_headers()


def setUpModule() -> None:
    port = urllib.parse.urlsplit(os.environ["WEBHOOK_URL"]).port
    assert port
    receiver = http.server.HTTPServer(("127.0.0.1", port), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()


def let_go_on(question: str) -> None:
    urllib.request.urlopen(f"{os.environ['ENGINE_URL']}/open/{question}", data=b"").close()


def start(question: str) -> Response:
    return client.responses.create(model=MODEL, input=question, background=True)


class Responses(unittest.TestCase):
    def test_create(self) -> None:
        response = client.responses.create(model=client.models.list().data[0].id, input="hello")
        self.assertEqual((response.status, response.output_text), ("completed", "Hello there."))
        self.assertEqual([item.type for item in response.output], ["reasoning", "message"])
        self.assertEqual(response.usage and response.usage.total_tokens, 12)
        self.assertEqual(client.responses.retrieve(response.id), response)
        client.responses.delete(response.id)
        self.assertRaises(openai.NotFoundError, client.responses.retrieve, response.id)

    def test_failure_raises(self) -> None:
        with self.assertRaises(openai.InternalServerError):
            client.responses.create(model=MODEL, input="break-plain")

    def test_stream_helper(self) -> None:
        with client.responses.stream(model=MODEL, input="hello") as stream:
            text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            self.assertEqual((text, stream.get_final_response().output_text), ("Hello there.", "Hello there."))

    def test_stream_helper_has_no_final_response_unless_completed(self) -> None:
        with client.responses.stream(model=MODEL, input="long") as stream:
            self.assertEqual(list(stream)[-1].type, "response.incomplete")
            self.assertRaises(RuntimeError, stream.get_final_response)

    def test_resume(self) -> None:
        with client.responses.create(model=MODEL, input="pause-resume", background=True, stream=True) as stream:
            created = next(stream)
            assert created.type == "response.created"
            cursor = next(event.sequence_number for event in stream if event.type == "response.output_text.delta")
        response_id = created.response.id
        self.assertEqual(client.responses.retrieve(response_id).status, "in_progress")

        with client.responses.retrieve(response_id, stream=True, starting_after=cursor) as resumed:
            let_go_on("pause-resume")
            rest = list(resumed)
        self.assertEqual([event.sequence_number for event in rest], list(range(cursor + 1, cursor + 1 + len(rest))))
        self.assertEqual([event.delta for event in rest if event.type == "response.output_text.delta"], ["two"])

        with client.responses.stream(response_id=response_id, starting_after=cursor) as helper:
            self.assertEqual([event.type for event in helper], [event.type for event in rest])
            self.assertEqual(helper.get_final_response().output_text, "one two")

    def test_cancel(self) -> None:
        response = start("pause-cancel")
        self.assertEqual(response.status, "queued")
        with client.responses.retrieve(response.id, stream=True) as stream:
            next(event for event in stream if event.type == "response.output_text.delta")
            self.assertEqual(client.responses.cancel(response.id).status, "cancelled")
            last = list(stream)[-1]
        assert last.type == "response.incomplete"
        self.assertEqual((last.response.status, last.response.output_text), ("cancelled", "one "))

    def test_paging(self) -> None:
        texts = [f"hello-{n}" for n in range(5)]
        response = client.responses.create(model=MODEL, input=[{"role": "user", "content": text} for text in texts])
        page = client.responses.input_items.list(response.id, limit=2, order="asc")
        self.assertEqual(len(page.data), 2)
        self.assertEqual([item.model_dump()["content"][0]["text"] for item in page], texts)

    def test_input_tokens(self) -> None:
        self.assertEqual(client.responses.input_tokens.count(model=MODEL, input="one two three").input_tokens, 3)

    def test_idempotency_key(self) -> None:
        key = {"Idempotency-Key": "once"}
        first, second = (client.responses.create(model=MODEL, input="hello-once", extra_headers=key) for _ in range(2))
        self.assertEqual(first, second)
        with self.assertRaises(openai.UnprocessableEntityError):
            client.responses.create(model=MODEL, input="hello-other", extra_headers=key)

    def test_webhooks(self) -> None:
        cancelled = client.responses.cancel(start("pause-webhook").id)
        expected = {
            start("hello").id: "response.completed",
            start("long").id: "response.incomplete",
            start("break").id: "response.failed",
            cancelled.id: "response.cancelled",
        }
        heard: dict[str, str] = {}
        while heard.keys() != expected.keys():
            body, headers = deliveries.get(timeout=60)
            event = client.webhooks.unwrap(body, headers)
            self.assertRaises(openai.InvalidWebhookSignatureError, client.webhooks.unwrap, body + b" ", headers)
            if (response_id := event.model_dump()["data"]["id"]) in expected:
                heard[response_id] = event.type
        self.assertEqual(heard, expected)


class Conversations(unittest.TestCase):
    def test_lifecycle(self) -> None:
        conversation = client.conversations.create(metadata={"sea": "calm"})
        self.assertEqual(client.conversations.retrieve(conversation.id), conversation)
        self.assertEqual(client.conversations.update(conversation.id, metadata={"sea": "rough"}).metadata, {"sea": "rough"})
        self.assertTrue(client.conversations.delete(conversation.id).deleted)
        self.assertRaises(openai.NotFoundError, client.conversations.retrieve, conversation.id)

    def test_items_are_the_history(self) -> None:
        items = client.conversations.items
        conversation = client.conversations.create(items=[{"role": "user", "content": "hello"}]).id
        kept, dropped = items.create(
            conversation, items=[{"role": "assistant", "content": "Kept."}, {"role": "user", "content": "Dropped."}]
        ).data
        assert kept.id and dropped.id
        self.assertEqual(items.retrieve(kept.id, conversation_id=conversation), kept)
        self.assertEqual(items.delete(dropped.id, conversation_id=conversation).id, conversation)

        response = client.responses.create(model=MODEL, conversation=conversation, input="recall")
        self.assertEqual(response.output_text, "user: hello\nassistant: Kept.\nuser: recall")
        self.assertEqual(response.conversation and response.conversation.id, conversation)
        listed = [item.id for item in items.list(conversation, limit=3, order="asc")]
        self.assertEqual((len(listed), listed[1], listed[3]), (4, kept.id, response.output[0].id))


if __name__ == "__main__":
    unittest.main()
