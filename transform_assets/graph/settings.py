"""What one invocation asks for. The command line, `load_definitions` and the launchpad all fill in this record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4


@dataclass(frozen=True, kw_only=True)
class Settings:
    command: str = "build"  # dbt's flags.WHICH
    invocation_id: str = field(default_factory=lambda: str(uuid4()))
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    arguments: Mapping[str, Any] = field(default_factory=dict)  # as given: invocation_args_dict, run_results' args
    explicit_flags: frozenset[str] = frozenset()  # set by a flag or variable, so dbt_project.yml may not

    working_dir: Path | None = None  # where relative paths start; None means each project's own folder
    profiles_dir: Path | None = None
    profile: str | None = None
    target: str | None = None
    target_path: Path | None = None
    vars: Mapping[str, Any] = field(default_factory=dict)
    threads: int | None = None
    partial_parse: bool = True
    version_check: bool = True  # of require-dbt-version

    full_refresh: bool = False
    empty: bool = False
    sample: tuple[datetime, datetime] | None = None
    event_time_start: datetime | None = None
    event_time_end: datetime | None = None
    retry_batches: Mapping[str, list[tuple[datetime, datetime]]] = field(default_factory=dict)  # by unique id
    retry_hooks: frozenset[str] = frozenset()  # the run hooks that failed or were skipped, by unique id
    missed_results: Sequence[Mapping[str, Any]] = ()  # the earlier run's results, for those hooks' `results`
    store_failures: bool = False
    fail_fast: bool = False
    introspect: bool = True
    write_json: bool = True
    debug: bool = False
    warn_error: bool = False
    warn_error_options: Mapping[str, Any] = field(default_factory=dict)  # error, warn and silence, by dbt's names

    state: Path | None = None
    defer_state: Path | None = None
    defer: bool = False
    favor_state: bool = False

    @property
    def is_partial(self) -> bool:
        """Whether the run builds from less than the real data, so that it may mark nothing as materialized."""
        return self.empty or self.sample is not None

    def warning_level(self, name: str) -> str:
        """`error`, `warn` or `silence`: what becomes of the warning that dbt knows by this name."""
        options = self.warn_error_options
        if name in options.get("silence", ()):
            return "silence"
        errors = options.get("error", options.get("include", ()))
        if name in options.get("warn", options.get("exclude", ())):
            return "warn"
        return "error" if self.warn_error or errors in ("all", "*") or name in errors else "warn"
