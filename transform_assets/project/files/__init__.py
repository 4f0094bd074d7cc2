"""Finding and reading a project's files, with errors that name the line."""
