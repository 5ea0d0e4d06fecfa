"""What actors and pools raise. PARL's names mean what they mean there."""


class RemoteError(Exception):
    """A constructor or method failed. What it raised is also an instance of its own type."""

    error_info: str

    def __init__(self, error_info: str) -> None:
        Exception.__init__(self, error_info)
        self.error_info = error_info

    def __str__(self) -> str:
        return vars(self).get("error_info") or super().__str__()


class RemoteAttributeError(RemoteError):
    """What the actor raised was an AttributeError."""


class RemoteSerializeError(RemoteError):
    """Arguments or a result could not be pickled."""


class RemoteDeserializeError(RemoteError):
    """Arguments or a result could not be unpickled."""


class FutureFunctionError(RemoteError):
    """Any failure of a call with `wait=False`."""


class ActorLost(RemoteError):
    """The actor died, was ended or cannot be reached. The call may or may not have run."""


class CallTimeout(RemoteError, TimeoutError):
    """A call took longer than the `timeout` option. It goes on in the actor."""


class ResourceError(RemoteError):
    """The pool had no slot for the actor in time."""


class FutureObjectEmpty(TimeoutError):
    """The result is not there yet."""


class FutureGetRepeatedlyError(Exception):
    """For PARL programs that catch it. Here a result can be taken any number of times."""


class PoolUnavailable(ConnectionError):
    """The pool's head could not be reached, or refused."""


class Misuse(AssertionError):
    """A mistake in the program. PARL asserts these."""


# PARL's name for arguments that cannot be pickled.
SerializeError = RemoteSerializeError
