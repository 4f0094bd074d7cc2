"""Work on nodes that builds nothing, and so needs no order and no Dagster run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from transform_assets.graph.graph import Graph
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import Listener, NodeResult

if TYPE_CHECKING:
    from transform_assets.build.session import Session


@contextmanager
def open_sessions(graph: Graph, listener: Listener, selected: Collection[str] = ()) -> Iterator[dict[str, Session]]:
    """A session for each project, by its name."""
    from transform_assets.build.session import Session

    with ExitStack() as stack:
        yield {name: stack.enter_context(Session(each, listener, selected)) for name, each in graph.projects.items()}


def in_threads(
    session: Session, nodes: Sequence[Node], work: Callable[[Node], NodeResult], listener: Listener
) -> list[NodeResult]:
    """Work on those of the nodes that belong to the session's project, with its target's threads."""

    def reported(node: Node) -> NodeResult:
        listener.started(node)
        result = work(node)
        listener.finished(result)
        return result

    with ThreadPoolExecutor(session.project.target.threads) as pool:
        try:
            return list(pool.map(reported, [node for node in nodes if node.project == session.project.name]))
        except KeyboardInterrupt:
            session.cancel()
            pool.shutdown(cancel_futures=True)
            raise
