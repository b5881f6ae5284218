"""Connects MCP clients to Postroom: the configuration of each, and the edit of its file."""
