"""What every package needs: errors, files, downloads, secrets, digests and the cache."""
