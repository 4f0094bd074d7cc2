"""DuckDB's external models: where their files lie, and how these are written and read."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from transform_assets.core.errors import DatabaseError, TemplateError
from transform_assets.sql.builtin import macro
from transform_assets.sql.context import SqlContext
from transform_assets.warehouses.profile import local_file
from transform_assets.warehouses.relation import Relation, literal, quote

_FORMATS = ("parquet", "csv", "json")
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
# The options of a CSV file that its reader must know too, under each name that COPY accepts.
_CSV_OPTIONS = {
    **dict.fromkeys(("delimiter", "delim", "sep"), "delim"),
    **dict.fromkeys(("null", "nullstr"), "nullstr"),
    **dict.fromkeys(("dateformat", "date_format"), "dateformat"),
    **dict.fromkeys(("timestampformat", "timestamp_format"), "timestampformat"),
    "quote": "quote",
    "escape": "escape",
}


def _unquoted(value: Any) -> str:
    text = str(value)
    return text[1:-1].replace("''", "'") if len(text) > 1 and text[0] == text[-1] == "'" else text


def _is_on(value: Any) -> bool:
    return _unquoted(value).lower() not in ("false", "0", "none")


@macro
def external_location(context: SqlContext, relation: Relation, config: Any) -> str:
    options = {key.lower(): value for key, value in (config.get("options") or {}).items()}
    path = f"{context.project.target.options.get('external_root', '.')}/{relation.identifier}"
    return path if "partition_by" in options else f"{path}.{config.get('format') or options.get('format') or 'parquet'}"


@macro
def render_write_options(context: SqlContext, config: Any) -> dict[str, str]:
    options = config.get("options") or {}
    if not isinstance(options, Mapping):
        raise TemplateError("The config 'options' must be a mapping.", hint="Write options={'partition_by': 'year'}.")
    options = {**options, **{key: config.get(key) for key in ("format", "delimiter") if config.get(key)}}
    texts = {key: ", ".join(value) if isinstance(value, list) else str(value) for key, value in options.items()}
    return {key.lower(): context.render(text) for key, text in texts.items()}


@macro
def write_to_file(context: SqlContext, relation: Relation, location: str, options: str) -> str:
    if file := local_file(location, context.project.working_dir):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DatabaseError(f"The folder of {file} cannot be made: {error.strerror}.") from None
    context.execute(f"copy {relation.render()} to {literal(file or location)} ({options})", "write_to_file")
    return ""


@macro
def location_exists(context: SqlContext, location: str) -> bool:
    if context.run is None:
        return False
    pattern = local_file(location, context.project.working_dir) or location
    return bool(context.execute(f"from glob({literal(pattern)}) limit 1", fetch=True, begin=False).rows)


class ExternalFiles:
    """The file, or folder of files, of the model that is being built."""

    def __init__(self, context: SqlContext):
        self._config = config = context.config
        for key in filter(config.get, ("plugin", "glue_register")):
            raise TemplateError(f"The config '{key}' is not supported.", hint="Register the files in a Dagster asset.")
        self.location = context.render(config.get("location") or external_location(context, context.this, config))
        self._options = options = render_write_options(context, config)
        name = PurePosixPath(self.location.lower())
        if name.suffix in _COMPRESSIONS and "format" not in options:
            options.setdefault("compression", _COMPRESSIONS[name.suffix])
            name = name.with_suffix("")
        guess = name.suffix[1:] or ("csv" if "delimiter" in options else "parquet")
        self._format = options["format"] = _unquoted(options.get("format", guess)).lower()
        if self._format not in _FORMATS:
            raise TemplateError(f"'{self._format}' is no known format.", hint=f"Set format to {' or '.join(_FORMATS)}.")
        self._partitions = [part.strip(" \"'()") for part in options.get("partition_by", "").split(",") if part]
        self._is_folder = bool(self._partitions) or _is_on(options.get("per_thread_output"))

    @property
    def needs_a_row(self) -> bool:
        """Only one Parquet file keeps its columns without rows. Others get, as from dbt, a row of NULLs to hide."""
        return self._is_folder or self._format != "parquet"

    @property
    def write_options(self) -> str:
        options = self._options | {k: literal(_unquoted(v)) for k, v in self._options.items() if k in _CSV_OPTIONS}
        if self._partitions:
            options["partition_by"] = f"({', '.join(map(quote, self._partitions))})"
        return ", ".join(f"{key} {value}" for key, value in options.items())

    def select(self, columns: Iterable[str] = (), *, empty: bool = False) -> str:
        """A query for the rows."""
        columns = list(columns)
        options: dict[str, Any] = {}
        if self._format != "parquet" and "compression" in self._options:
            options["compression"] = _unquoted(self._options["compression"])
        if self._format == "csv":
            options |= {_CSV_OPTIONS[key]: _unquoted(v) for key, v in self._options.items() if key in _CSV_OPTIONS}
            options["header"] = _is_on(self._options.get("header", True))
            if not options["header"] and columns:
                options["names"] = [name for name in columns if name not in self._partitions]
        for key, value in (self._config.get(f"{self._format}_read_options") or {}).items():
            options[_CSV_OPTIONS.get(key.lower(), key.lower())] = value
        listed = "".join(f", {key} = {literal(v) if isinstance(v, str) else v}" for key, v in options.items())
        hidden = f" where {' or '.join(f'{quote(name)} is not null' for name in columns)}" if empty else ""
        return f"select * from read_{self._format}({literal(self._pattern)}{listed}){hidden}"

    @property
    def _pattern(self) -> str:
        if not self._is_folder:
            return self.location
        extension = _unquoted(self._options.get("file_extension", self._format)).lstrip(".")
        return f"{self.location}{'/*' * len(self._partitions)}/*.{extension}*"
