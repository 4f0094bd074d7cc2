"""Short stand-ins for long texts."""

import hashlib


def digest(*parts: object) -> bytes:
    """A cache's key for these values, by their printed form."""
    return hashlib.blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=16).digest()


def hash_of(algorithm: str, text: str) -> str:
    """For a value that is stored or must equal dbt's, so that its algorithm is fixed."""
    return hashlib.new(algorithm, text.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()
