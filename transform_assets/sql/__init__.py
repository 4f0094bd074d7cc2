"""The statements that build and change relations, as typed functions."""
