"""The least that a server on the same SDK can be."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("empty")


@server.tool()
async def nothing() -> str:
    return ""


if __name__ == "__main__":
    server.run()
