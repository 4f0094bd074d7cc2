"""Python models, which run in this process on the worker's DuckDB cursor."""

import sys
import traceback
from types import SimpleNamespace
from typing import Any

from transform_assets.core.errors import TaError, TemplateError
from transform_assets.core.masked_output import masked_output
from transform_assets.sql.builtin import macro
from transform_assets.sql.results import Response
from transform_assets.sql.run_modes import is_incremental
from transform_assets.sql.schema.ddl import require_python
from transform_assets.sql.sqltext import with_ctes
from transform_assets.templating.compiling import ephemeral_ctes
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation


class _Config:
    def __init__(self, context: Context):
        self.get = context.config.get
        self.meta_get = (context.config.get("meta") or {}).get

    def __call__(self, *_: Any, **__: Any) -> None:
        """Its arguments were read when the project was loaded."""


class _This(SimpleNamespace):
    def __repr__(self) -> str:
        return str(self.name)


class _Dbt:
    """The model's first argument."""

    def __init__(self, context: Context, session: Any):
        self._context = context
        self._session = session
        self.config = _Config(context)
        self.this = _This(**context.this.path, name=context.this.render())
        self.is_incremental = bool(is_incremental(context))

    def ref(self, *args: str, **kwargs: Any) -> Any:
        return self._read(self._context.names["ref"](*args, **kwargs))

    def source(self, *args: str) -> Any:
        return self._read(self._context.names["source"](*args))

    def _read(self, relation: Relation) -> Any:
        self._session.complete()  # a result that the model has not read to its end blocks the session
        return self._session.query(with_ctes(f"select * from {relation}", ephemeral_ctes(self._context)))


@macro
def py_write_table(context: Context, /, temporary: bool, relation: Relation, compiled_code: str, **_: Any) -> str:
    """The model's code, and the `materialize` function that `submit_python_job` stores its result with."""
    name = relation.include(database=False, schema=False) if temporary else relation
    create = f"create {'temporary ' if temporary else ''}table {name.render()} as select * from __dbt_result"
    return f"""{compiled_code}


def materialize(result, session):
    session.register("__dbt_result", result)
    session.execute({create!r})
    session.unregister("__dbt_result")
"""


@macro
def submit_python_job(context: Context, parsed_model: Any, compiled_code: str) -> Response:
    if context.node.language != "python":  # or any template could leave its sandbox
        raise TemplateError("submit_python_job is only for the materialization of a Python model.")
    require_python(context)
    project, connection, session = context.project, context.connection, context.connection.python_session
    folders = (str(project.working_dir / folder) for folder in project.target.options.get("module_paths", ()))
    sys.path += [folder for folder in folders if folder not in sys.path]
    file = str(project.file_of(context.node.package, context.node.original_file_path))
    module: dict[str, Any] = {"__name__": context.node.name, "__file__": file}
    connection.begin()
    try:
        with masked_output(project.secrets):
            exec(compile(compiled_code.lstrip(), file, "exec"), module)
            result = module["model"](_Dbt(context, session), session)
            session.complete()
            module["materialize"](result, session)
    except TaError:
        raise
    except (Exception, SystemExit) as error:
        context.warehouse.refuse_if_cancelled()
        lines = [frame.lineno or 0 for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        own = [line for line in lines if line <= context.node.raw_code.count("\n") + 1]
        raise TemplateError(
            f"The Python model failed: {type(error).__name__}: {error}",
            path=project.display_path(context.node),
            line=own[-1] + context.node.line - 1 if own else None,
            hint=None if own else "`model` must return a DuckDB relation, or a pandas, Polars or Arrow table.",
        ) from None
    finally:
        connection.forget_relations()  # the code may have run any SQL
    return Response()
