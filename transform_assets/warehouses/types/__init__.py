"""SQL types: reading their names, and comparing them."""
