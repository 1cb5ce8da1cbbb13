"""What can happen in a run, and what has: events, and the fold over them."""
