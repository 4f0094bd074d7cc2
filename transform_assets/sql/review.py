"""The points at which a materialization lets the new rows be tested, before readers see them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from transform_assets.warehouses.relation import Relation


class Review:
    """This base class tests nothing, and so publishes as dbt does. `build/publishing` has the one that tests."""

    def begin(self, published: Relation | None) -> None:
        """Called once the build holds the relation's lock."""

    def begin_batches(self, count: int) -> None:
        """Each of them will write to the relation itself, and begin and conclude as a build does."""

    def batch_failed(self) -> bool:
        """Called after the rollback. True if the batches before it are undone too."""
        return False

    def running_hooks(self, *, after: bool) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def wants_draft(self) -> bool:
        """Whether readers would be blocked while the tests run, unless these get a draft."""
        return False

    def test_draft(self, draft: Relation) -> None:
        """The draft holds all the rows that the relation is about to get."""

    def install[Result](self, replace: Callable[[], Result]) -> Result:
        """Run the step that puts the new relation in place. It may be undone and run again."""
        return replace()

    def conclude(self, finish: Callable[[], None], *, last: bool) -> None:
        """Run the post-hooks and what follows them, which may be undone and run again. The commit comes next.

        `last` is false for a batch that others follow.
        """
        finish()
