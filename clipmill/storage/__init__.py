"""Files by URI, wherever they are: `store_for(uri).read(uri)`."""

from clipmill.errors import RecipeError
from clipmill.storage.local import LocalStore
from clipmill.storage.store import FileInfo, Store
from clipmill.storage.uris import absolute, is_local, join, redact, scheme

__all__ = ["FileInfo", "Store", "absolute", "is_local", "join", "redact", "scheme", "store_for"]


def store_for(uri: str) -> Store:
    if is_local(uri):
        return LocalStore()
    raise RecipeError(f"{redact(uri)}: {scheme(uri)}:// is not a supported kind of storage")
