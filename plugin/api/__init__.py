"""The public API: `Peer`, and its adapters for asyncio and synchronous code."""
