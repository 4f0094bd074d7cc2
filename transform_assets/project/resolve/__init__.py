"""The passes over finished nodes: their edges, and what must hold of them."""
