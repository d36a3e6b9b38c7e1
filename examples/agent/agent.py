"""A client that gives an agent a task in the background, and follows it across restarts of the server."""

import time
import uuid

from openai import APIConnectionError, InternalServerError, Omit, OpenAI, omit
from openai.types.responses import Response, ResponseOutputItem
from openai.types.responses.response_create_params import ToolChoice

# How many times in a row to try a server that is down. The tries are at least half a second apart.
MAX_TRIES = 200


class Agent:
    def __init__(self, respool_url: str, tools_url: str) -> None:
        self.client = OpenAI(base_url=respool_url, api_key="none")
        self.model = self.client.models.list().data[0].id
        self.tools_url = tools_url

    def run(self, task: str, previous: str | Omit = omit, tool_choice: ToolChoice = "auto") -> Response:
        """Returns the response once it has ended. respool makes the calls, so there is no tool loop here."""
        started = self.client.responses.create(
            model=self.model,
            input=task,
            previous_response_id=previous,
            tools=[{"type": "mcp", "server_label": "harbour", "server_url": self.tools_url, "require_approval": "never"}],
            tool_choice=tool_choice,
            parallel_tool_calls=False,
            max_tool_calls=6,
            max_output_tokens=4000,
            background=True,
            # The SDK sends a request again if its reply is lost. Without a key, that would start the task twice.
            extra_headers={"Idempotency-Key": str(uuid.uuid4())},
        )
        return self.follow(started.id)

    def follow(self, response_id: str) -> Response:
        cursor: int | Omit = omit
        tries = 0
        while tries < MAX_TRIES:
            tries += 1
            try:
                with self.client.responses.retrieve(response_id, stream=True, starting_after=cursor) as stream:
                    tries = 0
                    for event in stream:
                        cursor = event.sequence_number
                        if event.type == "response.output_item.done":
                            show(event.item)
                        elif event.type == "response.completed" or event.type == "response.incomplete" or event.type == "response.failed":
                            return event.response
            except (APIConnectionError, InternalServerError):
                pass  # The server is down or starting. The response is in Postgres, and goes on when the server is back.
            time.sleep(0.5)
        raise TimeoutError(f"The server did not come back. Fetch {response_id} when it has.")


def show(item: ResponseOutputItem) -> None:
    if item.type == "mcp_call":
        print(f"agent:   {item.name} is {item.status}. {item.output or ''}".rstrip())
    elif item.type == "message":
        print("agent:  ", "".join(part.text for part in item.content if part.type == "output_text").strip())
