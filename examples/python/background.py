"""Runs a question in the background, follows it across broken connections, and runs its tool calls."""

import argparse
import json
import os
import sys
import time

from openai import APIConnectionError, Omit, OpenAI, omit
from openai.types.responses import FunctionToolParam, Response, ResponseInputParam

client = OpenAI(
    base_url=os.environ.get("RESPOOL_URL", "http://127.0.0.1:8700/v1"),
    api_key=os.environ.get("RESPOOL_API_KEY", "none"),
    max_retries=8,  # enough to wait out a restart
)

TOOL: FunctionToolParam = {
    "type": "function",
    "name": "count_letters",
    "description": "Counts the letters of a word.",
    "parameters": {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
    "strict": False,
}


def count_letters(arguments: str) -> str:
    try:
        return str(len(json.loads(arguments)["word"]))
    except (ValueError, KeyError, TypeError):
        return 'Error: the arguments must be {"word": "..."}.'


def follow(response_id: str) -> Response:
    """Prints a response's text as it comes, and returns the response once it has ended."""
    cursor: int | Omit = omit
    printed = 0
    while True:
        try:
            with client.responses.retrieve(response_id, stream=True, starting_after=cursor) as stream:
                for event in stream:
                    cursor = event.sequence_number
                    if event.type == "response.output_text.delta":
                        print(event.delta, end="", flush=True)
                        printed += len(event.delta)
                    elif event.type == "response.completed" or event.type == "response.incomplete" or event.type == "response.failed":
                        return event.response
        except APIConnectionError as error:
            print(f"[connection lost: {error}]", file=sys.stderr)

        # No terminal event came, which says nothing about the response. Ask.
        time.sleep(1)
        response = client.responses.retrieve(response_id)
        if response.status not in ("queued", "in_progress"):
            print(response.output_text[printed:], end="", flush=True)
            return response


def ask(question: str, tools: list[FunctionToolParam]) -> None:
    model = client.models.list().data[0].id
    items: ResponseInputParam = [{"role": "user", "content": question}]
    previous: str | Omit = omit
    for _ in range(5):
        started = client.responses.create(
            model=model, input=items, previous_response_id=previous, tools=tools, max_output_tokens=1000, background=True
        )
        response = follow(started.id)
        print()

        # The status tells how it ended. The event's type does not: a cancel is a response.incomplete too.
        if response.status == "failed":
            sys.exit(f"[failed: {response.error and response.error.message}]")
        if response.status == "cancelled":
            sys.exit("[cancelled]")

        items, previous = [], response.id
        for item in response.output:
            if item.type == "function_call" and item.status == "completed":
                print(f"[running {item.name} {item.arguments}]", file=sys.stderr)
                items.append({"type": "function_call_output", "call_id": item.call_id, "output": count_letters(item.arguments)})
            elif item.type == "function_call":
                print(f"[not running {item.name}: the call was cut off]", file=sys.stderr)
        if items:
            continue

        if response.status == "incomplete":
            sys.exit("[incomplete]")
        print("[completed]", file=sys.stderr)
        return
    sys.exit("[gave up after five rounds of tool calls]")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", action="store_true", help="offer the tool count_letters")
    parser.add_argument("question", nargs="?", default="Why is the sea salty?")
    args = parser.parse_args()
    ask(args.question, [TOOL] if args.tool else [])
