"""The view, under a model's plain name, that reads its latest version."""

from dataclasses import replace

from transform_assets.build.materializations import materialize
from transform_assets.graph.config import Config
from transform_assets.macros.naming import pointer_alias
from transform_assets.sql.review import Review
from transform_assets.templating.context import Context

# It has the model's grants, but nothing that belongs to building the model itself.
_LEFT_OUT = ("pre-hook", "post-hook", "persist_docs", "sql_header", "contract")


def point_at(context: Context) -> None:
    """Call it once the model is built. Does nothing for a model that has no pointer."""
    node = context.node
    if alias := pointer_alias(context.templates, node):
        config = Config({key: value for key, value in node.config.items() if key not in _LEFT_OUT}, materialized="view")
        view = replace(node, unique_id=f"{node.unique_id}__pointer", alias=alias, language="sql", config=config)
        pointer = context.derive(view)
        pointer.use_sql(f"select * from {context.this.render()}")
        review, context.lease.review = context.lease.review, Review()  # the tests are the model's
        materialize(pointer, "view")
        context.lease.review = review
