"""SQL types: reading their names, comparing them, and converting between them."""
