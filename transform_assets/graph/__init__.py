"""Typed nodes, edges, selection, results and errors: what every other package speaks in."""
