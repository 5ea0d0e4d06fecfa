"""Remote actors. `client` and `exceptions` are where PARL has them."""

from covey.remote import client, exceptions

__all__ = ["client", "exceptions"]
