"""What the catalog shows of an asset: its description, and whether its last run built it."""

from datetime import UTC, datetime

import pytest
from dagster_runs import history, key, recorded
from dev_ui import browser_page, dev_server

from transform_assets.orchestration.translation.descriptions import with_plain_opening

KEYLESS = """
    {{ config(materialized='incremental', meta={'dagster': {'partitions': {'column': 'c', 'dynamic': 'customers'}}}) }}
    select * from (select 'a' as c) where c in ({{ var('partition_keys_sql', "'a'") }})
"""


@pytest.mark.parametrize(
    ("markdown", "listed"),
    [
        ("Daily **bold** and [link](/x) `a_b`", "Daily bold and link a_b"),
        ("# Orders\n\nOne _row_\nfor each.\n\n- a\n- b", "One row for each."),
        ("Plain.\n\n| a |\n|---|\n| b |", "Plain."),
        ("Kinds:\n- a\n- b", "Kinds:"),
        ("`<pre>` &amp; <b>more</b>", "pre> & more"),
        ("```sql\nselect 1\n```", ""),
    ],
)
def test_the_part_of_a_description_that_is_listed_is_plain_and_all_its_markdown_follows(markdown, listed):
    shown = with_plain_opening(markdown)
    assert shown[:240].strip() == listed
    assert shown.endswith(markdown.removeprefix(listed))


@pytest.mark.parametrize("text", ["", "One row for each order_id.\n\nNo more.", "price * count, if a < b"])
def test_a_description_without_markdown_stays_as_it_is(text):
    assert with_plain_opening(text) == text


@pytest.mark.usefixtures("one_day")
def test_the_ui_lists_plain_text_and_shows_no_failure_for_a_model_that_marked_no_partition(duck):
    today = f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',
                    batch_size='day', begin='{datetime.now(UTC).date()}') }}}}
        select timestamp '{datetime.now(UTC).date()}' as ts
    """
    duck.write(
        {
            "models/keyless.sql": KEYLESS,
            "models/today.sql": today,
            "models/unrelated.sql": "select nope",
            "models/m.yml": "models: [{name: keyless, description: 'Daily **bold** and [a link](/runs)'}]",
        }
    )
    duck.ta("build", exit=1)
    with history(duck) as instance:
        assert recorded(instance).built == {"keyless", "today"}
        assert not instance.get_materialized_partitions(key("today"))
    with dev_server(duck.root) as server, browser_page(server) as page:
        page.goto("/assets")
        page.get_by_text("Daily bold and a link", exact=True).wait_for()
        page.goto("/assets/keyless")
        page.get_by_role("link", name="a link", exact=True).wait_for()
        page.get_by_text("compiled_code").wait_for()
        assert "Failed" not in page.inner_text("body")
