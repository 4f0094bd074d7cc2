"""The context's small objects: `config`, `exceptions`, `validation` and `api.Relation`."""

from collections.abc import Callable
from typing import Any, NoReturn

from transform_assets.core.errors import DatabaseError, TemplateError
from transform_assets.graph.nodes import Quoting
from transform_assets.templating.context import Context
from transform_assets.templating.standard import UNSET
from transform_assets.templating.values import plain
from transform_assets.templating.variables.records import Record, node_record, project_record
from transform_assets.warehouses.relation import Relation

Validator = Callable[[Any], Any] | None

BATCH_BOUND = "__dbt_internal_microbatch_event_time_"  # with start or end: where custom strategies find a batch


class ConfigObject:
    """`config`. Calls count while parsing, and for `sql_header` again while running. Reads give "" while parsing."""

    def __init__(self, context: Context):
        self._context = context

    def __call__(self, *args: Any, **kwargs: Any) -> str:
        parsed = self._context.parsed
        if parsed is not None:
            if len(args) > 1 or (args and (kwargs or not isinstance(args[0], dict))):
                raise TemplateError("config() takes keywords, or one dictionary.", hint="Write config(key='value').")
            values = plain(args[0] if args else kwargs)
            for key in ("pre_hook", "post_hook"):
                if key in values:
                    if key.replace("_", "-") in values:
                        raise TemplateError(f"config() is given {key} in both spellings.", hint="Keep one.")
                    values[key.replace("_", "-")] = values.pop(key)
            parsed.configs.append(values)
        elif "sql_header" in (values := args[0] if args else kwargs):
            node = self._context.node
            if node.sets_header or not node.test:  # the config beside a generic test overrules that in its macro
                self._context.use_header(values["sql_header"])  # only now do `ref` and `this` give the right names
        return ""

    @property
    def model(self) -> Record:
        return node_record(self._context.templates, self._context.node)

    def set(self, name: str, value: Any) -> str:
        return self({name: value})

    def get(self, name: str, default: Any = None, validator: Validator = None) -> Any:
        return self._read(self._context.config, name, default, validator)

    def require(self, name: str, validator: Validator = None) -> Any:
        return self._read(self._context.config, name, UNSET, validator)

    def meta_get(self, name: str, default: Any = None, validator: Validator = None) -> Any:
        return self._read(self._context.config.get("meta") or {}, name, default, validator)

    def meta_require(self, name: str, validator: Validator = None) -> Any:
        return self._read(self._context.config.get("meta") or {}, name, UNSET, validator)

    def persist_relation_docs(self) -> bool:
        return bool((self.get("persist_docs") or {}).get("relation"))

    def persist_column_docs(self) -> bool:
        return bool((self.get("persist_docs") or {}).get("columns"))

    def _read(self, values: dict[str, Any], name: str, default: Any, validator: Validator) -> Any:
        if self._context.parsed is not None:
            return ""
        if str(name).startswith(BATCH_BOUND):
            values = self._context.names["model"]["config"]
        value = values.get({"pre_hook": "pre-hook", "post_hook": "post-hook"}.get(name, name), default)
        if value is UNSET:
            raise TemplateError(f"The config '{name}' is required.", hint=f"Add config({name}=...) to the model.")
        if validator is not None and default is not None:
            validator(value)
        return value


class Resolver:
    """`ref` or `source`. Packages reach the project's settings through it."""

    def __init__(self, context: Context, resolve: Callable[..., Relation]):
        self._context = context
        self._resolve = resolve

    def __call__(self, *args: Any, **kwargs: Any) -> Relation:
        return self._resolve(*args, **kwargs)

    @property
    def config(self) -> Record:
        return project_record(self._context)

    @property
    def model(self) -> Record:
        return node_record(self._context.templates, self._context.node)


class RelationFactory:
    """`api.Relation`: the class, with the project's quoting as its default."""

    def __init__(self, quoting: Quoting):
        self._quoting = quoting

    def create(self, *args: Any, quote_policy: Any = None, **kwargs: Any) -> Relation:
        given = quote_policy._asdict() if isinstance(quote_policy, Quoting) else quote_policy or {}
        kwargs["quote_policy"] = self._quoting._asdict() | given
        return Relation.create(*args, **kwargs)

    @staticmethod
    def scd_args(primary_key: str | list[str], updated_at: str) -> list[str]:
        """What a snapshot strategy hashes into a row's id."""
        return [*(primary_key if isinstance(primary_key, list) else [primary_key]), updated_at]

    def __getattr__(self, name: str) -> Any:
        return getattr(Relation, name)


class AnyOf:
    """`validation.any`, which macros both call and index."""

    def __call__(self, *allowed: Any) -> Callable[[Any], None]:
        def validate(value: Any) -> None:
            if not any(isinstance(value, each) if isinstance(each, type) else value == each for each in allowed):
                raise TemplateError(f"The value '{value}' is not one of {', '.join(map(str, allowed))}.")

        return validate

    def __getitem__(self, allowed: Any) -> Callable[[Any], None]:
        choices = allowed if isinstance(allowed, tuple) else (allowed,)
        # `any[list, basestring]` names types that templates cannot spell, so it accepts every value.
        unnamed = any(hasattr(type(each), "_undefined_message") for each in choices)
        return self(object) if unnamed else self(*choices)


def try_or_compiler_error(message_if_exception: str, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return func(*args, **kwargs)
    except Exception as error:
        raise TemplateError(message_if_exception) from error


def exceptions(context: Context) -> dict[str, Callable[..., Any]]:
    def warn(msg: Any, node: Any = None) -> str:
        context.warn(msg)
        return ""

    def raise_database_error(msg: Any, node: Any = None) -> NoReturn:
        raise DatabaseError(str(msg))

    def raising(text: str) -> Callable[..., NoReturn]:
        def fail(*args: Any, **kwargs: Any) -> NoReturn:
            raise TemplateError(text.format(*args, *kwargs.values(), "", ""))

        return fail

    plainly = (
        *("raise_compiler_error", "raise_not_implemented", "raise_fail_fast_error", "raise_dependency_error"),
        *("raise_cache_inconsistent", "raise_invalid_property_yml_version", "raise_dataclass_not_dict"),
    )
    texts = dict.fromkeys(plainly, "{0}") | {
        "missing_config": "The config '{1}' is required.",
        "missing_materialization": "The materialization is not available for {1}.",
        "missing_relation": "The relation {0} does not exist.",
        "relation_wrong_type": "{0} exists, but is not a {1}. Drop it, or run with --full-refresh.",
        "raise_contract_error": "The columns do not match the contract: it declares {0}, and the SQL gives {1}.",
        "column_type_missing": "The contract needs a data_type for {0}.",
        "raise_ambiguous_alias": "Two nodes build the relation {2}.",
        "raise_ambiguous_catalog_match": "Several relations match {0}.",
        "raise_dep_not_found": "The package {2} is not installed. Run `ta deps`.",
        "raise_duplicate_patch_name": "A node is described twice.",
        "raise_duplicate_resource_name": "Two nodes have the same name.",
    }
    return {name: raising(text) for name, text in texts.items()} | {
        "warn": warn,
        "raise_database_error": raise_database_error,
        "warn_snapshot_timestamp_data_types": lambda snapshot_time, updated_at: warn(
            f"The snapshot's times are {snapshot_time}, but updated_at is {updated_at}."
        ),
    }


def without_nones(value: Any) -> Any:
    """`model` leaves out what is unset, at every depth."""
    if isinstance(value, dict):
        return {key: item if key == "meta" else without_nones(item) for key, item in value.items() if item is not None}
    return [without_nones(item) for item in value] if isinstance(value, list) else value
