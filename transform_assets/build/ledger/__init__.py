"""The ledger: the warehouse's own record of what was built in it. docs/ledger.md gives its format.

Other tools change the warehouse too, so a stale or missing entry may cost work or a refusal, but never a row.
"""
