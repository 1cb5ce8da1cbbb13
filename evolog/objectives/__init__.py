"""Ready-made objectives. Users import them from `evolog.evaluators`."""
