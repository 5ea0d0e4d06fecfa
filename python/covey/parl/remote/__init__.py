"""What `parl.remote` has for programs, under the same names."""

from covey.parl.remote import client, exceptions, future_mode
from covey.parl.remote._classes import remote_class
from covey.parl.remote.client import connect, disconnect
from covey.parl.remote.exceptions import (
    FutureFunctionError,
    FutureGetRepeatedlyError,
    FutureObjectEmpty,
    RemoteAttributeError,
    RemoteDeserializeError,
    RemoteError,
    RemoteSerializeError,
    ResourceError,
)

__all__ = [
    "FutureFunctionError",
    "FutureGetRepeatedlyError",
    "FutureObjectEmpty",
    "RemoteAttributeError",
    "RemoteDeserializeError",
    "RemoteError",
    "RemoteSerializeError",
    "ResourceError",
    "client",
    "connect",
    "disconnect",
    "exceptions",
    "future_mode",
    "remote_class",
]
