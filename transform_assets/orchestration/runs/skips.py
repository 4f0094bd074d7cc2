"""Which failures kept a node from running."""

from collections.abc import Callable, Iterable, Mapping

from transform_assets.graph.results import NodeResult, Status

_NAMED = 3


class SkipCauses:
    def __init__(self, results: Mapping[str, NodeResult], awaited: Callable[[str], Iterable[str]]):
        self._results = results
        self._awaited = awaited
        self._known: dict[str, set[str]] = {}

    def of(self, key: str) -> list[NodeResult]:
        """The failures that it waited for, itself or through other skipped nodes."""
        failed: set[str] = set()
        seen, pending = {key}, [key]
        while pending:
            for other in set(self._awaited(pending.pop())) - seen:
                seen.add(other)
                result = self._results.get(other)
                if other in self._known:
                    failed |= self._known[other]
                elif result is None or result.status is Status.SKIPPED:
                    pending.append(other)
                elif result.status.failed and not result.node.config.continues_on_error:
                    failed.add(other)
        self._known[key] = failed
        return [self._results[each] for each in sorted(failed)]


def because_of(failures: Iterable[NodeResult]) -> str | None:
    names = [f"{result.node.kind.replace('_', ' ')} {result.node.name}" for result in failures]
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"because {', '.join(names[:_NAMED])}{more} failed" if names else None
