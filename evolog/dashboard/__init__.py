"""One page with a run's charts and trials: live from `server`, or frozen in a file by `report`."""
