"""A notice is a sentence. Unless it is `Minor`, it says something that can change the answer."""

from collections.abc import Iterable


class Minor(str):
    """A notice about routine tidying, which reports fold away."""


def by_weight(notices: Iterable[str]) -> tuple[list[str], list[str]]:
    """The notices that can change the answer, and the minor ones, each once."""
    distinct = list(dict.fromkeys(notices))
    return (
        [notice for notice in distinct if not isinstance(notice, Minor)],
        [str(notice) for notice in distinct if isinstance(notice, Minor)],
    )
