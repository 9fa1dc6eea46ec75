"""The `mcp` command: tools for an assistant, each a call of the API."""
