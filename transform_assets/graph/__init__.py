"""Typed nodes, their edges, selection, and the results of running them."""
