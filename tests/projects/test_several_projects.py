"""Projects that use each other's models: through manifests, read from disk, or loaded together."""

import json
import os
import shutil

import pytest

from transform_assets.graph.settings import Settings
from transform_assets.project import load

BOTH = "--project-dir sales --project-dir support"


def loom(*folders, more=""):
    entries = [f"{{name: label, type: file, config: {{path: ../{f}/target/manifest.json}}{more}}}" for f in folders]
    return f"manifests: [{', '.join(entries)}]"


FILES = {
    "sales/dbt_project.yml": "name: sales\nprofile: shop\nvars: {rate: 2}\n",
    "sales/models/ledger.sql": "select 7 as amount",
    "sales/models/orders_v1.sql": "select 1 as version, amount from {{ ref('ledger') }}",
    "sales/models/orders_v2.sql": "select 2 as version, amount * {{ var('rate') }} as amount from {{ ref('ledger') }}",
    "sales/models/docs.md": "{% docs orders %}All **paid** orders.{% enddocs %}",
    "sales/models/schema.yml": """
        groups: [{name: desk, owner: {email: desk@example.com}}]
        models:
          - name: orders
            description: "{{ doc('orders') }}"
            config: {access: public, group: desk, tags: [nightly], event_time: sold_at}
            latest_version: 2
            versions: [{v: 1, deprecation_date: 2024-01-01}, {v: 2}]
            columns: [{name: amount, description: In euros., data_tests: [not_null]}]
    """,
    "support/dbt_project.yml": "name: support\nprofile: shop\nvars: {rate: 100}\n",
    "support/dbt_loom.config.yml": loom("sales"),
    "support/models/tickets.sql": """
        select * from {{ ref('sales', 'orders') }} union all select * from {{ ref('sales', 'orders', v=1) }}
    """,
}


@pytest.fixture
def two(duck):
    return duck.write(FILES)


@pytest.fixture(params=["manifest", "no manifest"])
def either(request, two):
    """The upstream project is known from its manifest, or else read from its files."""
    if request.param == "manifest":
        two.ta("parse", folder="sales")
    return two


def listed(project, arguments, folder="support", **options):
    lines = project.ta(f"ls --quiet --resource-type model {arguments}", folder=folder, **options).output.split()
    return sorted(lines)


def graph_of(project, *folders):
    return load([project.root / folder for folder in folders], Settings(profiles_dir=project.root))


def test_a_consumer_reads_upstream_versions_where_they_were_built_and_builds_none(project):
    project.write(FILES)
    project.ta("run --target prod", folder="sales")

    outcome = project.ta("build -s +tickets", folder="support")

    assert outcome.statuses == {"tickets": "success"}
    assert "deprecat" in outcome.output
    assert project.sql("select * from analytics.tickets order by 1") == [(1, 7), (2, 14)]
    assert list(project.relations()) == ["tickets"]


def test_upstream_nodes_are_listed_but_not_matched_by_the_consumers_tags_or_paths(either):
    assert listed(either, "-s +tickets") == ["sales.ledger", "sales.orders.v1", "sales.orders.v2", "support.tickets"]
    assert listed(either, "-s path:models") == ["support.tickets"]
    assert listed(either, "-s tag:nightly+") == []


def test_imported_models_bring_their_docs(either):
    graph = graph_of(either, "support")
    orders = graph.nodes["model.sales.orders.v2"]
    assert orders.imported
    assert orders.description == "All **paid** orders."
    assert orders.columns["amount"].description == "In euros."
    assert orders.imported.tests == ["not_null_orders_v2_amount"]
    assert orders.config.event_time == "sold_at"
    assert graph.projects["support"].groups[orders.group].owner["email"] == "desk@example.com"


def test_reading_a_project_writes_nothing_in_it(two):
    before = set((two.root / "sales").rglob("*"))
    two.ta("parse", folder="support")
    assert set((two.root / "sales").rglob("*")) == before


@pytest.mark.parametrize("ref", ["'sales', 'ledger'", "'ledger'"])
def test_only_public_models_may_be_used(either, ref):
    either.write({"support/models/peek.sql": f"select * from {{{{ ref({ref}) }}}}"})
    output = either.ta("parse", folder="support", exit=2).output
    assert "peek.sql" in output
    assert "protected" in output


def test_a_seed_may_be_used_once_it_is_public(two):
    two.write(
        {"sales/seeds/rates.csv": "n\n1\n", "support/models/peek.sql": "select * from {{ ref('sales', 'rates') }}"}
    )
    assert "protected" in two.ta("parse", folder="support", exit=2).output
    two.write({"sales/seeds/seeds.yml": "seeds: [{name: rates, config: {access: public}}]"})
    two.ta("parse", folder="support")


def test_a_manifest_is_used_even_when_stale_but_with_a_warning(two):
    two.ta("parse", folder="sales")
    assert "stale" not in two.ta("parse", folder="support").output
    two.write({"sales/models/later.sql": "select 1 as n"})
    written = (two.root / "sales/target/manifest.json").stat().st_mtime
    os.utime(two.root / "sales/models/later.sql", (written + 5, written + 5))

    output = two.ta("ls", folder="support").output

    assert "later.sql is newer" in output
    assert "sales.later" not in output


def test_projects_may_use_each_other(either):
    either.write(
        {
            "support/models/schema.yml": "models: [{name: tickets, config: {access: public}}]",
            "sales/dbt_loom.config.yml": loom("support"),
            "sales/models/churn.sql": "select * from {{ ref('support', 'tickets') }}",
        }
    )
    expected = ["sales.churn", "sales.orders.v2", "support.tickets"]
    assert listed(either, "-s orders_v2+", folder="sales") == expected
    assert either.ta(f"run {BOTH}").code == 0
    assert either.sql("select count(*) from analytics.churn") == [(2,)]

    either.write({"sales/models/ledger.sql": "select * from {{ ref('support', 'tickets') }}"})
    assert "cycle" in either.ta(f"parse {BOTH}", exit=2).output.lower()


def test_a_deleted_model_does_not_come_back_through_a_consumers_manifest(two):
    two.write({"sales/models/old.sql": "select 1 as n", "sales/dbt_loom.config.yml": loom("support")})
    two.ta("parse", folder="support")
    (two.root / "sales/models/old.sql").unlink()
    assert "sales.old" not in listed(two, "", folder="sales")


@pytest.mark.parametrize("order", [("support", "sales"), ("sales", "support")])
def test_a_projects_own_manifest_beats_a_relayed_copy(two, order):
    two.ta("parse", folder="support")
    two.ta("parse --target prod", folder="sales")
    two.write({"board/dbt_project.yml": "name: board\nprofile: shop\n", "board/dbt_loom.config.yml": loom(*order)})
    assert graph_of(two, "board").nodes["model.sales.orders.v2"].schema == "prod"


@pytest.mark.parametrize(
    ("lists", "packages"),
    [
        ("", {"sales", "support"}),
        (", excluded_packages: [sales]", {"support"}),
        (", included_packages: [sales]", {"sales"}),
    ],
)
def test_packages_can_be_left_out(two, lists, packages):
    two.write({"board/dbt_project.yml": "name: board\nprofile: shop\n"})
    two.write({"board/dbt_loom.config.yml": loom("support", more=lists)})
    assert {node.package for node in graph_of(two, "board").nodes.values()} == packages


def test_the_config_may_be_named_by_the_environment_and_hold_variables(two):
    (two.root / "support/dbt_loom.config.yml").unlink()
    two.write({"support/conf/loom.yml": loom("${UPSTREAM}$NOT_SET")})
    env = {"DBT_LOOM_CONFIG": "conf/loom.yml", "UPSTREAM": "sales"}
    assert "sales.ledger" in listed(two, "", env=env)


def test_the_config_is_found_from_another_folder(two):
    assert "sales.ledger" in listed(two, "--project-dir support", folder=".")


def test_a_project_around_the_consumer_is_not_mistaken_for_an_absent_one(two):
    two.write({"models/outer.sql": "select 1 as n", "sales/dbt_loom.config.yml": loom("gone", more=", optional: true")})
    assert listed(two, "", folder="sales") == ["sales.ledger", "sales.orders.v1", "sales.orders.v2"]


def test_a_project_without_a_manifest_may_have_its_own_profile(two):
    profile = "own: {target: dev, outputs: {dev: {type: duckdb, path: own.duckdb}}}"
    two.write({"sales/dbt_project.yml": "name: sales\nprofile: own\n", "sales/profiles.yml": profile})
    assert graph_of(two, "support").nodes["model.sales.ledger"].relation_name == '"own"."main"."ledger"'


def test_a_broken_project_without_a_manifest_stops_its_consumer_unless_optional(two):
    two.write(
        {"sales/models/ledger.sql": "select * from {{ ref('nothing') }}", "support/models/tickets.sql": "select 1"}
    )
    output = two.ta("parse", folder="support", exit=2).output
    assert "has no manifest yet" in output
    assert "ref('nothing') was not found" in output
    two.write({"support/dbt_loom.config.yml": loom("sales", more=", optional: true")})
    assert listed(two, "") == ["support.tickets"]


def test_one_run_builds_projects_in_order_each_with_its_own_vars_macros_and_hooks(project):
    project.write(FILES)
    (project.root / "support/dbt_loom.config.yml").unlink()
    for name in ("sales", "support"):
        hook = f'on-run-end: "create table raw.hook_{name} as select {{{{ who() }}}} as who"\n'
        project.write(
            {
                f"{name}/macros/who.sql": f"{{% macro who() %}}'{name}'{{% endmacro %}}",
                f"{name}/dbt_project.yml": FILES[f"{name}/dbt_project.yml"] + hook,
            }
        )
    project.write({"support/dependencies.yml": "projects: [{name: sales}]"})
    assert "'sales' is not loaded" in project.ta("run", folder="support", exit=2).output

    project.ta("build --project-dir support --project-dir sales")

    assert project.sql("select * from analytics.tickets order by 1") == [(1, 7), (2, 14)]
    assert project.sql("select * from raw.hook_sales, raw.hook_support") == [("sales", "support")]


def test_a_failure_upstream_skips_the_consumers(two):
    two.write({"sales/models/ledger.sql": "select missing as amount"})
    two.ta(f"run {BOTH}", exit=1)
    results = json.loads((two.root / "support/target/run_results.json").read_text())["results"]
    assert {result["unique_id"]: result["status"] for result in results} == {"model.support.tickets": "skipped"}


def test_a_project_that_is_loaded_beats_its_manifest(two):
    two.ta("parse --target prod", folder="sales")
    shutil.copy(two.root / "sales/target/manifest.json", two.root / "support/sales.json")
    two.write({"support/dbt_loom.config.yml": "manifests: [{name: x, type: file, config: {path: sales.json}}]"})
    orders = graph_of(two, "support", "sales").projects["support"].nodes["model.sales.orders.v2"]
    assert (orders.imported, orders.schema) == (None, "analytics")


def test_consumers_learn_the_key_prefix_from_the_project_or_its_manifest(two):
    two.write({"sales/transform_assets.yml": "asset_key_prefix: emea/sales"})
    assert graph_of(two, "support").nodes["model.sales.ledger"].key_prefix == ("emea", "sales")
    two.ta("parse", folder="support")
    shutil.rmtree(two.root / "sales")
    two.write({"board/dbt_project.yml": "name: board\nprofile: shop\n", "board/dbt_loom.config.yml": loom("support")})
    prefixes = {node.package: node.key_prefix for node in graph_of(two, "board").nodes.values()}
    assert prefixes == {"sales": ("emea", "sales"), "support": ()}


def test_two_projects_may_not_build_one_table(two):
    two.write({"support/models/ledger.sql": "select 1 as n"})
    output = two.ta(f"run {BOTH}", exit=2).output
    assert "model.sales.ledger" in output
    assert "model.support.ledger" in output
    assert two.relations() == {}


def test_a_package_that_both_install_is_built_for_each(two):
    for name in ("sales", "support"):
        two.write(
            {
                f"{name}/packages.yml": "packages: [{local: ../audit}]",
                f"{name}/dbt_packages/audit/dbt_project.yml": f"name: audit\nmodels: {{+schema: {name}}}",
                f"{name}/dbt_packages/audit/models/rate.sql": "select {{ var('rate') }} as n",
                f"{name}/dbt_packages/audit/models/_.yml": "models: [{name: rate, tests: [unique: {column_name: n}]}]",
                f"{name}/models/{name}_rate.sql": "select * from {{ ref('rate') }}",
                f"{name}/transform_assets.yml": f"asset_key_prefix: {name}",
            }
        )
    two.ta(f"build {BOTH}")
    assert two.sql("select * from analytics.sales_rate, analytics.support_rate") == [(2, 100)]


def test_access_within_packages_follows_dbt_loom(two):
    """It closes only the projects that are listed, and keeps private models only from other groups."""
    two.write(
        {
            "sales/packages.yml": "packages: [{local: ../audit}]",
            "sales/dbt_packages/audit/dbt_project.yml": "name: audit",
            "sales/dbt_packages/audit/models/log.sql": "select 1 as n",
            "support/models/own.sql": "{{ config(access='private', group='desk') }} select * from {{ ref('log') }}",
            "support/models/ungrouped.sql": "select * from {{ ref('own') }}",
        }
    )
    two.ta("parse", folder="support")
    two.write({"support/models/other.sql": "{{ config(group='other') }} select * from {{ ref('own') }}"})
    two.write({"support/models/groups.yml": "groups: [{name: other, owner: {name: Other}}]"})
    assert "private" in two.ta("parse", folder="support", exit=2).output


def test_a_consumer_without_a_manifest_is_listed_but_stays_out_of_graph(two):
    two.write({"sales/dbt_loom.config.yml": loom("support")})
    assert "support.tickets" in listed(two, "-s orders_v2+", folder="sales")
    probe = """compile --inline "{{ graph.nodes.values() | map(attribute='package_name') | unique | list }}" """
    assert "['sales']" in two.ta(probe, folder="sales").output


@pytest.mark.parametrize(("paths", "clash"), [(("w.duckdb", "../a/w.duckdb"), True), (("w.duckdb", "w.duckdb"), False)])
def test_two_projects_share_a_table_when_their_paths_lead_to_one_file(duck, paths, clash):
    outputs = {name: {"type": "duckdb", "path": path} for name, path in zip("ab", paths, strict=True)}
    duck.write({"profiles.yml": json.dumps({name: {"outputs": {"default": each}} for name, each in outputs.items()})})
    for name in outputs:
        duck.write({f"{name}/dbt_project.yml": f"name: {name}\nprofile: {name}", f"{name}/models/m.sql": "select 1"})
    outcome = duck.ta("ls --project-dir a --project-dir b", exit=2 if clash else 0)
    assert ("would both build" in outcome.output) is clash
