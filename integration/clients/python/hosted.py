"""What the cases of hosted tools and compaction share. The engine's answers are in ../hosted_test.go."""

import os
from typing import Literal
from urllib.request import urlopen

from openai.types.responses.tool_param import Mcp

MODEL = "gpt-local"
URL = os.environ["MCP_URL"]

# A question that passes a threshold of 1,000 tokens by itself.
LONG = "old " * 1500


def server(approval: Literal["always", "never"] = "never") -> Mcp:
    return {"type": "mcp", "server_label": "port", "server_url": URL, "require_approval": approval}


def sent(text: str) -> int:
    """Counts the runs of the tool send with this text."""
    with urlopen(f"{os.environ['MCP_HOST']}/sent/{text}") as reply:
        return int(reply.read())


def release(text: str) -> None:
    """Lets a held call end."""
    urlopen(f"{os.environ['MCP_HOST']}/release/{text}", data=b"").close()


def lines(recalled: str, role: str) -> list[str]:
    """Returns the first lines of a role's messages, from the engine's answer to "recall"."""
    return [line.removeprefix(f"{role}: ") for line in recalled.splitlines() if line.startswith(f"{role}: ")]
