"""A harbour office as an MCP server. Two of its tools have effects, and one only reads."""

from collections.abc import Callable

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations


def harbour_office(during: Callable[[str], None]) -> MCPServer:
    """Returns the server. Each tool calls `during` with its own name, once it has done its work and before it answers."""
    office = MCPServer("harbour", log_level="CRITICAL")

    @office.tool()
    def book_berth(boat: str) -> str:
        """Books a berth for a boat."""
        during("book_berth")
        return f"Berth 7 is booked for {boat}."

    # This annotation is what lets respool make an interrupted call again.
    @office.tool(annotations=ToolAnnotations(read_only_hint=True))
    def read_tide(port: str) -> str:
        """Gives the time of high water."""
        during("read_tide")
        return f"High water at {port} is at 06:12."

    @office.tool()
    def pay_fee(euros: int) -> str:
        """Pays the harbour fee."""
        during("pay_fee")
        return f"{euros} euros are paid."

    return office
