"""Seeds. Their rows are read only when they are built."""

from pathlib import Path

from transform_assets.core.digests import hash_of
from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Kind
from transform_assets.project.files.source_files import SourceFile
from transform_assets.project.parsing.parser import Parser


def read_seeds(parser: Parser) -> None:
    for file in parser.files.find(["seed-paths"], ".csv"):
        draft = parser.add(Kind.SEED, file.name, file)
        parser.configure(draft)
        with parser.problems:
            draft.node.checksum = _checksum(file)


def _checksum(file: SourceFile) -> str:
    """dbt's checksum, for a file of any size."""
    try:
        text = Path(file.location).read_text("utf-8", "surrogateescape")
    except OSError as error:
        raise ProjectError(f"The file cannot be read: {error.strerror}.", path=file.shown) from None
    return hash_of("sha256", text.strip())
