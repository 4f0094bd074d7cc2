"""The things that a project is made of."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from transform_assets.graph.config import Config


class Kind(StrEnum):
    """dbt's resource types."""

    MODEL = "model"
    SEED = "seed"
    SNAPSHOT = "snapshot"
    FUNCTION = "function"
    TEST = "test"
    UNIT_TEST = "unit_test"
    SOURCE = "source"
    ANALYSIS = "analysis"
    OPERATION = "operation"
    EXPOSURE = "exposure"
    METRIC = "metric"
    SEMANTIC_MODEL = "semantic_model"
    SAVED_QUERY = "saved_query"


REFABLE = frozenset({Kind.MODEL, Kind.SEED, Kind.SNAPSHOT})
BUILDABLE = REFABLE | {Kind.FUNCTION}
TESTS = frozenset({Kind.TEST, Kind.UNIT_TEST})

ACCESS_LEVELS = ("private", "protected", "public")
Version = str | int | float


class Ref(NamedTuple):
    """The arguments of one `ref()`, `function()` or `metric()` call."""

    name: str
    package: str | None = None
    version: Version | None = None


class Quoting(NamedTuple):
    database: bool = True
    schema: bool = True
    identifier: bool = True


@dataclass(slots=True, kw_only=True)
class ColumnInfo:
    """A column as the properties YAML declares it."""

    name: str
    description: str = ""
    data_type: str | None = None
    quote: bool | None = None
    constraints: list[dict[str, Any]] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    manifest_fields: dict[str, Any] = field(default_factory=dict)  # only passed on, such as granularity


@dataclass(slots=True)
class Uses:
    """What a node's templates asked for while they were parsed."""

    refs: list[Ref] = field(default_factory=list)
    sources: list[tuple[str, str]] = field(default_factory=list)
    functions: list[Ref] = field(default_factory=list)
    metrics: list[Ref] = field(default_factory=list)
    macros: list[str] = field(default_factory=list)  # unique ids of those that they call themselves
    vars_read: dict[str, Any] = field(default_factory=dict)
    env_read: dict[str, str | None] = field(default_factory=dict)

    def add(self, other: Uses) -> None:
        self.refs += other.refs
        self.sources += other.sources
        self.functions += other.functions
        self.metrics += other.metrics
        self.macros += [macro for macro in other.macros if macro not in self.macros]
        self.vars_read |= other.vars_read
        self.env_read |= other.env_read

    def calls(self) -> Iterator[tuple[str, Ref]]:
        """Each call that names a parent, as `Lookup` takes it."""
        for names in self.sources:
            yield "source", Ref(".".join(names))
        for call, refs in (("ref", self.refs), ("metric", self.metrics), ("function", self.functions)):
            for ref in refs:
                yield call, ref


@dataclass(slots=True, kw_only=True)
class Model:
    """What only a model has."""

    version: Version | None = None
    latest_version: Version | None = None
    deprecation_date: str | None = None
    constraints: list[dict[str, Any]] = field(default_factory=list)  # besides those of its columns


@dataclass(slots=True, kw_only=True)
class Argument:
    name: str
    data_type: str
    description: str | None
    default_value: Any


@dataclass(slots=True, kw_only=True)
class Returns:
    data_type: str
    description: str | None


@dataclass(slots=True, kw_only=True)
class Overload:
    defined_in: str
    description: str | None
    arguments: list[Argument]
    returns: Returns | None  # None for that of the function
    raw_body: str


@dataclass(slots=True, kw_only=True)
class Function:
    """A user-defined function's signature."""

    arguments: list[Argument]
    returns: Returns
    overloads: list[Overload] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class GenericTest:
    name: str
    namespace: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)  # as dbt's test_metadata: unrendered, `model` included
    column_name: str | None = None
    attached_node: str | None = None
    file_key_name: str | None = None


class Unquoted(NamedTuple):
    """A fixture's value that YAML converts, such as NO to false. The column's type decides which form is used."""

    text: str
    value: Any


@dataclass(slots=True, kw_only=True)
class Fixture:
    """A unit test's `given` or `expect`, with fixture files and CSV text already read."""

    rows: list[dict[str, Any]] | str  # as dbt reads them, for the manifest; the query itself when the format is sql
    written: list[dict[str, Any]] | None = None  # the rows that the test uses; None for a query, or a whole seed
    input: str | None = None  # as written: "ref('x')", "source('a', 'b')" or "this"
    format: str = "dict"
    fixture: str | None = None


@dataclass(slots=True, kw_only=True)
class UnitTest:
    """The model under test is the first of the node's `depends_on`."""

    model: str
    given: list[Fixture]
    expect: Fixture
    overrides: dict[str, dict[str, Any]] = field(default_factory=dict)  # macros, vars, env_vars
    version: Version | None = None  # of the model


@dataclass(slots=True, kw_only=True)
class SourceTable:
    source_name: str
    source_description: str = ""
    source_meta: dict[str, Any] = field(default_factory=dict)
    loader: str = ""
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    freshness: dict[str, Any] | None = None  # warn_after and error_after, each {count, period}, and filter
    external: dict[str, Any] | None = None
    quoting: dict[str, bool | None] = field(default_factory=dict)  # as declared: None where its YAML says nothing

    @property
    def has_freshness(self) -> bool:
        limits = self.freshness or {}
        return any((limits.get(key) or {}).get("count") is not None for key in ("warn_after", "error_after"))

    @property
    def is_measured(self) -> bool:
        """Whether it has limits on its age, and a way to tell that age."""
        return self.has_freshness and bool(self.loaded_at_field or self.loaded_at_query)


@dataclass(slots=True, kw_only=True)
class Exposure:
    type: str
    owner: dict[str, Any]
    label: str | None = None
    maturity: str | None = None
    url: str | None = None


@dataclass(slots=True, kw_only=True)
class Imported:
    """What another project tells of one of its nodes, which is read here and never built."""

    compiled_code: str | None = None  # if its manifest had it
    sources: list[Node] = field(default_factory=list)  # those that it reads there; only lineage follows them
    tests: list[str] = field(default_factory=list)  # the names of its tests there


@dataclass(slots=True, kw_only=True, eq=False)
class Node:
    """One resource of a project. What only one kind has lies in a part of its own, which is None for the others."""

    unique_id: str
    kind: Kind
    name: str
    package: str
    project: str  # the loaded project whose profile, vars and macros run it
    fqn: list[str]
    path: str  # below the resource folder, as dbt's `path`
    original_file_path: str  # below the package's root, with forward slashes
    line: int = 1  # of that file, where raw_code starts
    patch_path: str | None = None  # the YAML file that describes it, as `package://path`

    config: Config = field(default_factory=Config)
    unrendered_config: dict[str, Any] = field(default_factory=dict)
    raw_code: str = ""
    language: str = "sql"
    sets_header: bool = False  # its `sql_header` comes from its code, which a run renders again
    checksum: str = ""

    database: str | None = None
    schema: str = ""
    alias: str = ""  # a source's identifier
    quoting: Quoting = field(default_factory=Quoting)
    relation_name: str | None = None

    description: str = ""
    columns: dict[str, ColumnInfo] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    group: str | None = None
    access: str = "protected"

    depends_on: list[str] = field(default_factory=list)  # unique ids of the parents, each once
    uses: Uses = field(default_factory=Uses)

    model: Model | None = None
    function: Function | None = None
    test: GenericTest | None = None  # None for a singular test too
    unit_test: UnitTest | None = None
    source: SourceTable | None = None
    exposure: Exposure | None = None
    imported: Imported | None = None
    # Passed on to the manifest and to Jinja, such as a metric's definition. What a build reads has a typed field.
    manifest_fields: dict[str, Any] = field(default_factory=dict)

    orphaned: bool = False  # a test whose parent is missing or disabled: never run, but in the manifest's nodes
    key_prefix: tuple[str, ...] = ()  # the asset_key_prefix of the project that builds it

    @property
    def full_name(self) -> str:
        """Its name, which for a source's table comes after that of the source."""
        return f"{self.source.source_name}.{self.name}" if self.source else self.name

    @property
    def version(self) -> Version | None:
        """A versioned model's version, and None for any other node."""
        return self.model.version if self.model else None

    @property
    def is_latest_version(self) -> bool:
        model = self.model
        return model is not None and model.version is not None and str(model.version) == str(model.latest_version)

    @property
    def constraints(self) -> list[dict[str, Any]]:
        """Those of a model as a whole."""
        return self.model.constraints if self.model else []

    @property
    def all_constraints(self) -> list[dict[str, Any]]:
        """Those of the model, then those of its columns."""
        return [*self.constraints, *(each for column in self.columns.values() for each in column.constraints)]

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"

    @property
    def dagster_meta(self) -> dict[str, Any]:
        return self.meta.get("dagster") or {}

    def __repr__(self) -> str:
        return f"<{self.unique_id}>"


@dataclass(slots=True, kw_only=True, eq=False)
class Macro:
    """A `macro`, `test` or `materialization` block, under the name that dbt gives it."""

    name: str
    package: str
    original_file_path: str
    sql: str  # the whole block, its tags included
    line: int = 1
    description: str = ""
    patch_path: str | None = None  # the YAML file that describes it
    arguments: list[dict[str, Any]] = field(default_factory=list)  # as described there
    manifest_fields: dict[str, Any] = field(default_factory=dict)  # such as meta and docs

    @property
    def unique_id(self) -> str:
        return f"macro.{self.package}.{self.name}"


@dataclass(slots=True, kw_only=True)
class Doc:
    name: str
    package: str
    original_file_path: str
    contents: str


@dataclass(slots=True, kw_only=True)
class Group:
    name: str
    package: str
    original_file_path: str
    owner: dict[str, Any] = field(default_factory=dict)
    description: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
