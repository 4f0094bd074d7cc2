"""Collecting a project's errors, so that one load reports them all."""

from collections.abc import Callable, Iterable
from types import TracebackType

from transform_assets.core.errors import ProjectError, ProjectErrors, TaError


class Problems:
    """`with problems:` notes an error of the block and goes on after it."""

    def __init__(self) -> None:
        self.errors: list[TaError] = []

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, TaError):
            self.errors += error.errors if isinstance(error, ProjectErrors) else [error]
        return isinstance(error, TaError)

    def stop_if_any(self) -> None:
        if self.errors:
            raise ProjectErrors(self.errors)


def masked(errors: Iterable[TaError], mask: Callable[[str], str]) -> ProjectErrors:
    single = [each for error in errors for each in (error.errors if isinstance(error, ProjectErrors) else [error])]
    return ProjectErrors(
        [ProjectError(mask(e.message), path=e.path, line=e.line, hint=e.hint and mask(e.hint)) for e in single]
    )
