"""PARL's exceptions, in its hierarchy. None of them is also what the actor raised."""


class _Error(Exception):
    def __init__(self, *words: str) -> None:
        Exception.__init__(self, *words)
        self.error_info = ": ".join(words)

    def __str__(self) -> str:
        return self.error_info


class ResourceError(_Error):
    """The pool had no slot for the actor in time."""


class RemoteError(_Error):
    """A constructor or a method failed, or the actor has ended."""


class RemoteAttributeError(RemoteError):
    """What the actor raised was an AttributeError."""


class RemoteSerializeError(RemoteError):
    """Arguments or a result could not be pickled."""


class RemoteDeserializeError(RemoteError):
    """Arguments or a result could not be unpickled."""


class FutureFunctionError(_Error):
    """Any failure with `wait=False`."""


class FutureGetRepeatedlyError(_Error):
    """The result has been taken."""


class FutureObjectEmpty(_Error):
    """The result is not there yet."""
