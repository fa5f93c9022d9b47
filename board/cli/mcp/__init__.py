"""`board mcp`, which lets an agent ask the board. Only `server.py` imports the MCP SDK, which is slow to import."""
