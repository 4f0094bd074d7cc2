"""Column lineage: which columns of its parents each column of a model is computed from."""
