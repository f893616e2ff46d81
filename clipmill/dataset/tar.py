"""USTAR with a fixed owner and time, so that the same members always give the same bytes."""

import tarfile

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)


def header(name: str, size: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = size, 0o644
    return entry.tobuf(tarfile.USTAR_FORMAT)


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def stored_bytes(size: int) -> int:
    """What a member takes up, with its header and padding."""
    return BLOCK + size + -size % BLOCK


def file_size(last_member_end: int) -> int:
    return last_member_end + -last_member_end % BLOCK + len(END)
