"""Events, the folds over them, the log, and the asyncio shell. See docs/architecture.md."""
