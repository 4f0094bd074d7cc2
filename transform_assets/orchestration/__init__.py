"""Assets, checks, partitions, jobs and executors: the only package that imports Dagster."""
