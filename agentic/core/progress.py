"""How a long job tells its caller where it stands."""

from collections.abc import Callable

ShowProgress = Callable[[str, int, int], object]  # the stage, how much is done, of how much


def no_progress(stage: str, done: int, total: int) -> None:
    pass
