"""Microbatch and other partitioned models, which are written one batch at a time."""
