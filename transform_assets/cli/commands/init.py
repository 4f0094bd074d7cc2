"""`init`: a new project that builds with nothing to configure."""

import re
import sys
from pathlib import Path

import click

from transform_assets.cli.invocation import Invocation, command
from transform_assets.core.errors import ProjectError
from transform_assets.graph.project import PROJECT_FILE

_FILES = {
    PROJECT_FILE: """\
name: "{name}"

# Without a profile, models are built in a DuckDB file in this folder.
# For another warehouse, name an entry of your profiles.yml:
{profile}

clean-targets: [target, dbt_packages]
""",
    ".gitignore": "target/\ndbt_packages/\n*.duckdb\n*.duckdb.wal\n.env\n",
    "seeds/raw_orders.csv": """\
id,customer,ordered_on,amount
1,Ana,2024-01-05,20
2,Bo,2024-01-05,35
3,Ana,2024-01-09,15
""",
    "models/orders.sql": """\
select id as order_id, customer, ordered_on, amount
from {{ ref('raw_orders') }}
""",
    "models/customers.sql": """\
{{ config(materialized='table') }}

select customer, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
group by customer
""",
    "models/properties.yml": """\
models:
  - name: orders
    description: One row for each order.
    columns:
      - name: order_id
        data_tests: [unique, not_null]
  - name: customers
    description: What each customer has ordered so far.
    columns:
      - name: customer
        data_tests: [unique, not_null]
""",
}


@command(
    "init",
    click.Argument(["name"], required=False),
    # Nothing is asked about a profile and no connection is tried, so there is nothing to skip.
    click.Option(["--skip-profile-setup", "-s"], is_flag=True, hidden=True, expose_value=False),
    click.Option(["--skip-debug"], is_flag=True, hidden=True, expose_value=False),
)
def init(call: Invocation) -> None:
    """Start a project in a new folder, NAME."""
    name = call.flags["name"] or (click.prompt("The project's name") if sys.stdin.isatty() else "")
    if not re.fullmatch(r"[^\W\d]\w*", name) or name == "dbt":
        problem = f"'{name}' cannot be a project's name." if name else "The project needs a name."
        raise ProjectError(problem, hint="Use letters, digits and '_', as in `ta init my_shop`.")
    folder = next(iter(call.flags["project_dir"]), Path()) / name
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ProjectError(f"{folder} exists already.", hint="Choose another name.")
    profile = f'profile: "{call.flags["profile"]}"' if call.flags["profile"] else f"# profile: {name}"
    for path, text in _FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        content = text.format(name=name, profile=profile) if path == PROJECT_FILE else text
        (folder / path).write_text(content, encoding="utf-8")
    call.console.message("info", f"Made {folder}. Next: `cd {folder}`, then `ta build` and `ta dev`.")
