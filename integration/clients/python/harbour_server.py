"""An MCP server on the Python SDK, for ../python_server_test.go. It prints its port, and then what its tools do."""

import asyncio
import socket

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

server = MCPServer("harbour", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def tide(port: str, days: int = 1) -> str:
    """Gives the time of high water."""
    if port != "Brest":
        raise ToolError(f"no tide table for {port}")
    return f"06:12 for {days} day"


@server.tool()
def chart() -> Image:
    """Draws the harbour."""
    return Image(data=bytes(1 << 20), format="png")


@server.tool()
async def moor(boat: str) -> str:
    """Waits for a berth, which never comes."""
    print("began", boat, flush=True)
    try:
        await asyncio.Event().wait()
    finally:
        print("cancelled", boat, flush=True)
    return "moored"


streamable, legacy = server.streamable_http_app(), server.sse_app()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    """Serves each generation of MCP. With ?old it refuses the newest, as a server does that predates it."""
    if scope["type"] != "http":
        await streamable(scope, receive, send)
        return
    request = Request(scope)
    if "old" in request.query_params and request.headers.get("mcp-protocol-version", "") >= "2026":
        await PlainTextResponse("Unsupported protocol version", 400)(scope, receive, send)
    elif request.url.path.startswith("/mcp"):
        await streamable(scope, receive, send)
    else:
        await legacy(scope, receive, send)


with socket.create_server(("127.0.0.1", 0)) as listener:
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
