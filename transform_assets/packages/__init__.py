"""`ta deps`: packages from the hub, git, folders and tarballs."""
