import json


def test_sources_are_judged_by_their_newest_row(project):
    project.sql("create table raw.t as select cast(now() - interval '5 hours' as timestamp) as ts")
    project.write(
        {
            "models/_sources.yml": """
                sources:
                  - name: raw
                    loaded_at_field: ts
                    freshness: {warn_after: {count: 4, period: hour}, error_after: {count: 1, period: day}}
                    tables:
                      - {name: late, identifier: t}
                      - {name: fine, identifier: t, config: {freshness: {warn_after: {count: 6, period: hour}}}}
                      - {name: empty, identifier: t, freshness: {filter: ts is null}}
                      - {name: queried, identifier: t, config: {loaded_at_query: "select now() from {{ this }}"}}
                      - {name: absent}
                      - {name: unwatched, identifier: t, freshness: null}
            """
        }
    )
    project.ta("source freshness", exit=1)
    results = json.loads((project.root / "target/sources.json").read_text())["results"]
    assert {result["unique_id"].split(".")[-1]: result["status"] for result in results} == {
        "late": "warn",
        "fine": "pass",
        "empty": "error",
        "queried": "pass",
        "absent": "runtime error",
    }


def test_a_source_that_was_loaded_at_no_timestamp_is_an_error(duck):
    rules = "{loaded_at_query: select 7, freshness: {error_after: {count: 1, period: day}}}"
    duck.write({"models/_sources.yml": f"sources: [{{name: raw, tables: [{{name: t, config: {rules}}}]}}]"})
    assert "loaded at 7, which is no timestamp" in duck.ta("source freshness", exit=1).output
