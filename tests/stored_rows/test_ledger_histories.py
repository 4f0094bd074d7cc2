"""The ledger, trial runs, slices, full refreshes and publishing together. `random_histories.py` runs more seeds."""

from collections import Counter

import pytest
from history_rules import YEARS
from random_histories import Command, History, live_through


@pytest.mark.parametrize("seed", [3])
def test_no_history_loses_a_row_and_a_last_build_is_right(project, seed):
    met = live_through(project, seed, steps=10)
    assert met["success"] and met["error"]


@pytest.mark.parametrize("ledger", ["dropped", "outdated"])
def test_a_parents_gap_is_filled_in_its_child_whatever_the_ledger_says(project, ledger):
    history = History(project, 0)
    history.run(Command(selected=("staged", "batched")))
    history.save_ledger()
    history.run(Command(selected=("batched",), refresh=True, years=YEARS[-1:]))
    history.drop_ledger() if ledger == "dropped" else history.restore_ledger()
    history.run(Command(selected=("yearly",)))
    history.run(Command(selected=("batched", "yearly")))
    assert history.rows["yearly"] == Counter(history.source)


def test_a_late_row_does_not_replace_one_that_was_added_by_hand_at_its_time(project):
    history, time = History(project, 0), f"timestamp '{YEARS[-3]}-01-01 01:00'"
    project.sql(f"delete from raw.t where ts > {time}")
    project.ta("run -s +batched")
    project.sql(
        f"insert into analytics.batched (id, ts) values (-1, {time}); insert into raw.t (id, ts) values (99, {time})"
    )
    assert "backfill that partition" in project.ta("run -s batched").output
    kept = {-1, *(row.id for row in history.source if row.ts.year <= YEARS[-3])}
    assert {id for (id,) in project.sql("select id from analytics.batched")} == kept
