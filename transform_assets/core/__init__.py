"""What every package needs: errors, files, secrets, digests and the cache."""
