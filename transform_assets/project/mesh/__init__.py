"""What each project sees of other projects: through dbt-loom's config, dependencies.yml, or loading them together."""

from transform_assets.project.mesh.joining import join
from transform_assets.project.mesh.siblings import projects_on_disk

__all__ = ["join", "projects_on_disk"]
