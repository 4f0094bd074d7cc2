"""Short stand-ins for long texts."""

from hashlib import blake2b, md5


def digest(*parts: object) -> bytes:
    """A cache's key for these values, by their printed form."""
    return blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=16).digest()


def md5_of(text: str) -> str:
    """For the names and ids that must equal dbt's."""
    return md5(text.encode(), usedforsecurity=False).hexdigest()
