"""What the text of a failure suggests about its cause. Evaluations have the last word."""

import re

from evolog.engine.outcome import headline

_SERVICE = re.compile(
    r"Connect\w*(Error|Timeout)|ReadTimeout|HTTP\w*Error|URLError|RateLimit|gaierror"
    r"|(?i:connection (refused|reset)|rate limit|too many requests|service unavailable)"
    r"|(Error|Exception): (429|50[234])( |$)"
)


def kind(error: str | None) -> str:
    """What failures with one cause have in common: the exception's type, or else the words."""
    return re.sub(r"[-\d.]+", "", headline(error).partition(":")[0])


def is_of_a_service(error: str | None) -> bool:
    """Whether it reads like a connection that failed, or a server that turned a request away."""
    return bool(_SERVICE.search(headline(error)))
