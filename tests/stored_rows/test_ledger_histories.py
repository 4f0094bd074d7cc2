"""The ledger, trial runs, slices, full refreshes and publishing together. `random_histories.py` runs more seeds."""

import pytest
from random_histories import live_through


@pytest.mark.parametrize("seed", range(2))
def test_no_history_loses_a_row_and_a_last_build_is_right(project, seed):
    met = live_through(project, seed, steps=12)
    assert met["kills"] and met["held back"]
