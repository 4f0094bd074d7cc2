"""What the readers of all resources share: the parser's state, its cache, and rendering a node's code."""
