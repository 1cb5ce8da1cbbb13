"""One page with a run's charts and trials: live from `server`, or frozen in a file by `report`.

`overview`, `table` and `details` say what the page shows, as data, and the scripts in web/ show it.
A live page asks `views` for that data, and a report holds it for some moments.
"""
