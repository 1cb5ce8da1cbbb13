"""An event-sourced, asynchronous optimization engine."""
