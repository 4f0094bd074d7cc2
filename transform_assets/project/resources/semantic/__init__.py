"""The semantic layer's resources, which are read but never run."""
