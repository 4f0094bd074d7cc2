"""One reader for each kind of resource."""
