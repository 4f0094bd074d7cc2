"""`ta docs generate` and `ta lineage`."""

import json
import shutil

import pytest
from dbt_artifacts_parser.parser import parse_catalog

FILES = {
    "models/stg.sql": "select * from {{ source('raw', 't') }}",
    "models/gross.sql": "{{ config(materialized='ephemeral') }} select id, net + tax as gross from {{ ref('stg') }}",
    "models/mart.sql": """
        {{ config(materialized='table', persist_docs={'relation': true, 'columns': true}) }}
        select g.*, g.gross * rate as dollars from {{ ref('gross') }} g cross join {{ ref('rates') }}
    """,
    "seeds/rates.csv": "rate\n2\n",
    "models/schema.yml": """
        models:
          - {name: mart, description: Sales., config: {access: public}, columns: [{name: id, description: The key.}]}
        exposures: [{name: report, type: dashboard, owner: {name: Sales}, depends_on: [ref('mart')]}]
    """,
}
UPSTREAM = """\
mart.dollars
├── gross.gross
│   ├── stg.net
│   │   └── raw.t.net
│   └── stg.tax
│       └── raw.t.tax
└── rates.rate
"""


def prepared(project):
    project.sql("create table raw.t (id int, net numeric(8, 2), tax int)")
    return project.write(FILES)


def artifact(project, name):
    return json.loads((project.root / "target" / name).read_text())


def edges(project, arguments, **options):
    found = json.loads(project.ta(f"lineage {arguments} --output json", **options).output)
    return {tuple(f"{end['node']}:{end['column']}" for end in (e["from"], e["to"])) for e in found["edges"]}


def test_the_catalog_has_real_types_and_comments_and_the_manifest_compiled_sql(project):
    prepared(project).ta("build")
    project.write({"models/unbuilt.sql": "select 1 as n"})

    project.ta("docs generate")

    catalog = artifact(project, "catalog.json")
    assert set(parse_catalog(catalog).nodes) == {"model.shop.stg", "model.shop.mart", "seed.shop.rates"}
    mart = catalog["nodes"]["model.shop.mart"]
    assert (mart["metadata"]["type"], mart["metadata"]["comment"]) == ("BASE TABLE", "Sales.")
    assert [(c["index"], c["name"], c["comment"]) for c in mart["columns"].values()] == [
        (1, "id", "The key."),
        (2, "gross", None),
        (3, "dollars", None),
    ]
    assert catalog["nodes"]["model.shop.stg"]["metadata"]["type"] == "VIEW"
    net = catalog["sources"]["source.shop.raw.t"]["columns"]["net"]
    assert net["type"] == {"duckdb": "DECIMAL(8,2)", "postgres": "numeric(8,2)"}[project.type]
    assert artifact(project, "manifest.json")["nodes"]["model.shop.unbuilt"]["compiled_code"] == "select 1 as n"


def test_docs_generate_flags(duck):
    prepared(duck).ta("build")
    duck.ta("docs generate --select stg --no-compile")
    assert list(artifact(duck, "catalog.json")["nodes"]) == ["model.shop.stg"]
    assert "compiled_code" not in artifact(duck, "manifest.json")["nodes"]["model.shop.stg"]
    duck.ta("docs generate --empty-catalog")
    assert artifact(duck, "catalog.json")["nodes"] == {}
    assert "--static is not supported" in duck.ta("docs generate --static", exit=2).output


def test_upstream_through_stars_and_an_ephemeral_model_before_any_model_is_built(project):
    prepared(project).ta("seed")
    assert project.ta("lineage mart.DOLLARS").output == UPSTREAM


def test_downstream_from_a_source_to_the_exposures(duck):
    prepared(duck).ta("seed")
    found = json.loads(duck.ta("lineage raw.t.tax --downstream --output json").output)
    assert (found["exposures"], found["untraced"]) == (["exposure.shop.report"], [])
    assert edges(duck, "raw.t.tax --downstream") == {
        ("source.shop.raw.t:tax", "model.shop.stg:tax"),
        ("model.shop.stg:tax", "model.shop.gross:gross"),
        ("model.shop.gross:gross", "model.shop.mart:gross"),
        ("model.shop.gross:gross", "model.shop.mart:dollars"),
    }


def test_mermaid_keeps_names_as_text(duck):
    prepared(duck).write({"models/odd.sql": 'select id as "a""] --> <b>.x" from {{ ref("stg") }}'})
    assert duck.ta(["lineage", 'odd.a"] --> <b>.x', "--output", "mermaid"]).output.splitlines() == [
        "flowchart LR",
        '    n0["odd.a#34;#93; --#62; #60;b#62;.x"]',
        '    n1["stg.id"]',
        '    n2["raw.t.id"]',
        "    n1 --> n0",
        "    n2 --> n1",
    ]


def test_an_edit_shows_before_it_is_built(duck):
    prepared(duck).ta("build")
    duck.write({"models/gross.sql": "select id, net as gross, tax as vat from {{ ref('stg') }}"})
    assert ("model.shop.gross:vat", "model.shop.mart:vat") in edges(duck, "mart.vat")


def test_snapshots_and_incremental_models(project):
    prepared(project).write(
        {
            "snapshots/history.yml": """
                snapshots:
                  - {name: history, relation: "ref('stg')", config: {unique_key: id, strategy: check, check_cols: all}}
            """,
            "models/peaks.sql": """
                {{ config(materialized='incremental') }}
                select dbt_valid_from,
                    greatest(tax {{ ', (select max(peak) from %s)' % this if is_incremental() }}) peak
                from {{ ref('history') }}
            """,
        }
    )
    project.ta("build -s +peaks")
    assert project.ta("lineage peaks.peak").output.split()[::2] == ["peaks.peak", "history.tax", "stg.tax", "raw.t.tax"]
    assert project.ta("lineage peaks.dbt_valid_from").output == "peaks.dbt_valid_from\n└── history.dbt_valid_from\n"


@pytest.mark.parametrize(
    ("file", "code", "reason"),
    [
        ("odd.py", "def model(dbt, session):\n    return dbt.ref('stg')\n", "a Python model cannot be traced"),
        ("odd.sql", "select id from {{ ref('stg') }} where ((", "the SQL could not be parsed"),
        ("odd.sql", "select {{ 1 / 0 if execute }} from {{ ref('stg') }}", "it does not compile"),
    ],
)
def test_a_model_that_cannot_be_traced_is_named_in_both_directions(duck, file, code, reason):
    prepared(duck).write({f"models/{file}": code})
    assert f"not traced in odd: {reason}" in duck.ta("lineage stg.id --downstream").output
    assert f"not traced in odd: {reason}" in duck.ta("lineage odd.id").output


@pytest.mark.parametrize(
    ("address", "says"),
    [("marts.id", "Did you mean 'mart'?"), ("mart.dolars", "Did you mean 'dollars'?"), ("raw.t", "names no column")],
)
def test_a_wrong_name(duck, address, says):
    assert says in prepared(duck).ta(f"lineage {address}", exit=2).output


def test_lineage_crosses_into_another_project_by_its_files_or_by_its_manifest(duck):
    prepared(duck).ta("build")
    duck.write(
        {
            "tax/dbt_project.yml": "name: tax\nprofile: shop\n",
            "tax/dbt_loom.config.yml": "manifests: [{name: shop, type: file, config: {path: $MANIFEST}}]",
            "tax/models/returns.sql": "select gross as turnover from {{ ref('shop', 'mart') }}",
        }
    )
    expected = {
        ("model.shop.mart:gross", "model.tax.returns:turnover"),
        ("model.shop.gross:gross", "model.shop.mart:gross"),
        *((f"model.shop.stg:{name}", "model.shop.gross:gross") for name in ("net", "tax")),
        *((f"source.shop.raw.t:{name}", f"model.shop.stg:{name}") for name in ("net", "tax")),
    }
    on_disk, copied = {"MANIFEST": "../target/manifest.json"}, {"MANIFEST": "shop.json"}

    duck.ta("parse")
    assert edges(duck, "returns.turnover", folder="tax", env=on_disk) == expected
    shutil.copy(duck.root / "target/manifest.json", duck.root / "tax/shop.json")
    assert "holds no compiled SQL" in duck.ta("lineage returns.turnover", folder="tax", env=copied).output

    duck.ta("docs generate")
    shutil.copy(duck.root / "target/manifest.json", duck.root / "tax/shop.json")
    assert edges(duck, "returns.turnover", folder="tax", env=copied) == expected
    assert "returns.turnover" in duck.ta("lineage shop.raw.t.net --downstream", folder="tax", env=copied).output
