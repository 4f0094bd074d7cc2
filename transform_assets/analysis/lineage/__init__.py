"""Column lineage: which columns of its parents each column of a model is computed from."""

from transform_assets.analysis.lineage.model import Lineage, Origin
from transform_assets.analysis.lineage.nodes import column_lineage

__all__ = ["Lineage", "Origin", "column_lineage"]
