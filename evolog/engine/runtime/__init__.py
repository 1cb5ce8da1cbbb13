"""The asyncio driver of the core. It waits, commits and evaluates, and decides nothing."""
