"""Unpacking a tar archive, with nothing written outside the folder that is given."""

import gzip
import lzma
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from transform_assets.core.downloads import MAX_BYTES, TransientError
from transform_assets.core.errors import ProjectError

MAX_FILES = 100_000


def unpack(file: IO[bytes], folder: Path) -> None:
    """Links are made as they are written. `contents.py` decides which of them are installed."""
    size = 0
    try:
        with tarfile.open(fileobj=file) as archive:
            for count, member in enumerate(archive, 1):
                size += member.size
                if size > MAX_BYTES or count > MAX_FILES:
                    limit = f"{MAX_BYTES >> 30} GiB and {MAX_FILES:,} files"
                    raise ProjectError(f"The package is beyond the limit of {limit}.")
                _extract(archive, member, folder)
            _check_end(archive)
    except tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError:
        raise TransientError("The download is not a whole tar archive.", hint="Point it at a .tar.gz file.") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    outside = ProjectError(f"The archive holds {member.name!r}, which lies outside its folder.")
    path = PurePosixPath(member.name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise outside
    try:
        if not member.isdev():
            archive.extract(member, folder, set_attrs=member.isfile(), filter="tar" if member.issym() else "data")
    except tarfile.FilterError, KeyError:  # the latter for a hard link to no file of the archive
        raise outside from None


def _check_end(archive: tarfile.TarFile) -> None:
    """tarfile accepts an archive that is cut off between two files, and never reads as far as gzip's checksum."""
    stream = archive.fileobj
    stream.seek(archive.offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError
    stream.seek(archive.offset + MAX_BYTES)
