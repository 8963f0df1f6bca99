"""Drives the core on an asyncio loop, and sees each attempt through."""
