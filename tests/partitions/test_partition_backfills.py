"""Backfills and conditions over partitions of several kinds, under Dagster's real web server and daemon."""

import pytest
from dagster_runs import history, key
from dev_ui import dev_server
from partition_helpers import ALL_ROWS, DAILY, DYNAMIC, ROWS, WEEKLY, add, day, ids, partitioned
from waiting import wait_for

pytestmark = pytest.mark.usefixtures("one_day")

ADD_KEY = """mutation($key: String!) { addDynamicPartition(partitionsDefName: "regions", partitionKey: $key,
    repositorySelector: {repositoryName: "__repository__", repositoryLocationName: "transform_assets"}) {
    __typename } }"""
BACKFILL = """mutation($what: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $what) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""


def test_a_backfill_goes_through_models_of_several_kinds(pg):
    def reading(parent):
        return ROWS.replace(ALL_ROWS, f"select * from {{{{ ref('{parent}') }}}}")

    add(pg, (1, 1, "eu"), (2, 2, "o'hare"), (3, 14, "eu"), (4, 1, "us"))
    recent = {"begin": day(2)}
    pg.write(
        {
            "models/by_key.sql": partitioned(DYNAMIC),
            "models/weekly.sql": partitioned(WEEKLY, reading("by_key")),
            "models/by_both.sql": partitioned(DYNAMIC | DAILY | recent | {"key_column": "region"}, reading("by_key")),
            "models/m.yml": "models: [{name: by_both, columns: [{name: id, data_tests: [unique]}]}]",
        }
    )
    names = ["by_key", "weekly", "by_both"]
    with dev_server(pg.root) as server, history(pg) as instance:
        for region in ("eu", "o'hare"):
            server.query(ADD_KEY, key=region)
        what = {"assetSelection": [{"path": [name]} for name in names], "allPartitions": True}
        launched = server.query(BACKFILL, what=what)["launchPartitionBackfill"]
        assert "backfillId" in launched, launched
        wait_for(lambda: instance.get_backfill(launched["backfillId"]).status.value != "REQUESTED")
        backfill = instance.get_backfill(launched["backfillId"])
        assert backfill.status.value == "COMPLETED_SUCCESS", backfill.error
        assert [len(instance.get_materialized_partitions(key(name))) for name in names] == [2, 4, 4]
    assert ids(pg, "by_both") == [1, 2] and 3 in ids(pg, "weekly")
