"""The front door. It joins the engine, the strategies and the evaluators into what users call."""
