"""Covey puts this on PYTHONPATH. It tells the replica's agent why the script has ended, and shows
it the stack on request, unless COVEY_PROBE is off. In a job that has a snapshot, it also points
editable installs into that.

It has to load quickly, and in any Python from 3.6 on.
"""

import os
import sys

_DIRECTORY = os.path.dirname(__file__)


def attach() -> None:
    address, _, index = os.environ.get("COVEY_PROBE", "").partition(" ")
    if not index:
        return
    import _signal
    import _socket
    import _thread
    import atexit
    import faulthandler

    agent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        agent.connect("\0" + address)
    finally:
        fd = agent.detach()
    pid, inode = os.getpid(), os.fstat(fd).st_ino
    main_thread = _thread.get_ident()

    def is_attached() -> bool:
        # A fork is not the rank, and a program may have closed what it did not open.
        try:
            return os.getpid() == pid and os.fstat(fd).st_ino == inode
        except OSError:
            return False

    def tell(text: str) -> None:
        record = text.replace("\x01", "").replace("\x02", "").encode("utf-8", "replace")
        try:
            if is_attached():
                os.write(fd, b"\x01" + record + b"\x02")
        except OSError:
            pass

    def on_exception(kind: type, error: BaseException, frames: "object") -> None:
        try:
            import traceback

            text = "".join(traceback.format_exception(kind, error, error.__traceback__))
            if len(text) > 60000:
                text = text[:20000] + "\n  ...\n" + text[-40000:]
            # A script may call the hook itself, for an error that it survives.
            is_fatal = error is vars(sys).get("last_value") and _thread.get_ident() == main_thread
            if is_fatal and not sys.flags.inspect and not hasattr(sys, "ps1"):
                tell("raised " + kind.__name__ + "\n" + text)
        except Exception:  # Perhaps there is no memory left.
            pass
        earlier_hook(kind, error, frames)  # type: ignore[arg-type]

    class Farewell:
        """Rides on a SystemExit. If no Python code is running when that goes, it was not caught."""

        def __init__(self, code: object) -> None:
            self.code = code & 255 if isinstance(code, int) else int(code is not None)

        def __reduce__(self) -> "tuple[type, tuple[()]]":
            return tuple, ()

        def __del__(self) -> None:
            if not sys._getframe().f_back and _thread.get_ident() == main_thread:
                tell("exits " + str(self.code))

    def with_farewell(error: SystemExit) -> SystemExit:
        vars(error)["_covey"] = Farewell(error.code)
        return error

    # Not a function, which would become a method as a class's attribute.
    class Exit:
        __name__ = __qualname__ = "exit"
        __module__ = "sys"

        def __call__(self, status: object = None) -> None:
            raise with_farewell(SystemExit(status))

        def __reduce__(self) -> str:
            return "exit"

    def show_stack(number: int, frame: "object") -> None:
        if is_attached():
            faulthandler.dump_traceback(fd, all_threads=False)

    # Under a launcher, this is what tells the ranks apart.
    names = ["RANK"] if "LOCAL_RANK" in os.environ else ["OMPI_COMM_WORLD_RANK", "PMI_RANK"]
    tell("hello " + index + " " + next(filter(None, map(os.environ.get, names)), ""))
    earlier_hook, sys.excepthook = sys.excepthook, on_exception
    # MPI and JAX wait for the other ranks as they exit, so the code may never reach the agent.
    vars(sys)["exit"] = Exit()
    atexit.register(tell, "ending")
    # The first is safe at any moment. The second also works inside C code, and is sent only if the
    # first gets no answer. Both signals are ignored where nothing handles them.
    _signal.signal(_signal.SIGURG, show_stack)
    _signal.siginterrupt(_signal.SIGURG, False)
    faulthandler.register(_signal.SIGWINCH, fd, all_threads=False)


def _point_into_snapshot(workdir: str, snapshot: str) -> None:
    """Take from the snapshot what an editable install would import from the workdir."""
    originals = {}

    def within(path: str, directory: str) -> bool:
        return (path + "/").startswith(directory.rstrip("/") + "/")

    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    # An environment inside the workdir is not the user's code, even if it was shipped.
    staying = [prefix for prefix in prefixes if within(prefix, workdir)]

    def moved(value: object) -> object:
        if type(value) in (list, set):
            return type(value)(map(moved, value))  # type: ignore[call-arg, call-overload]
        if not isinstance(value, str) or not value.startswith("/"):
            return value
        real = os.path.realpath(value)
        if not within(real, workdir) or any(within(real, place) for place in staying):
            return value
        copy = os.path.normpath(os.path.join(snapshot, os.path.relpath(real, workdir)))
        # setuptools names a module without its suffix.
        if not os.path.exists(copy) and not os.path.exists(copy + ".py"):
            return value
        originals[copy] = real
        return copy

    def source_of(entry: str) -> str:
        """A strict install of setuptools is a tree of links, usually in an ignored build/."""
        if os.path.basename(entry).startswith("__editable__."):
            for directory, _, names in os.walk(entry):
                for link in (os.path.join(directory, name) for name in names):
                    real, tail = os.path.realpath(link), link[len(entry) :]
                    if os.path.islink(link) and real.endswith(tail):
                        return real[: -len(tail)]
        return entry

    # The originals stay, last, for what the snapshot left out, such as a package's metadata.
    for index, entry in enumerate(list(sys.path)):
        source = source_of(entry)
        copy = str(moved(source))
        if copy != source:
            sys.path[index] = copy
            sys.path.append(entry)
    # Each build backend's finder has tables of paths, in itself or in its module.
    for finder in sys.meta_path:
        home = getattr(finder, "__module__", "")
        if home.startswith("_frozen_importlib"):
            continue
        for owner in (finder, sys.modules.get(home)):
            for name, table in list(getattr(owner, "__dict__", {}).items()):
                if type(table) is dict and not name.startswith("__"):
                    table.update({key: moved(value) for key, value in table.items()})

    class LeftOutFinder:
        """Finds a moved package's modules that git ignores: extensions, or a _version.py."""

        @staticmethod
        def find_spec(name: str, path: "list[str] | None", target: object = None) -> object:
            from importlib.machinery import PathFinder

            places = [
                original + place[len(copy) :]
                for place in path or ()
                for copy, original in originals.items()
                if within(place, copy)
            ]
            return PathFinder.find_spec(name, places) if places else None

    if originals:
        sys.meta_path.append(LeftOutFinder)  # type: ignore[arg-type]


def _make_way() -> None:
    """Leave no trace in sys.path, and load the sitecustomize that this one hides."""
    sys.path[:] = [entry for entry in sys.path if entry != _DIRECTORY]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


_is_first = sys.modules.setdefault("_covey_probe", sys.modules[__name__]) is sys.modules[__name__]
try:
    # First, because that one may set an exception hook of its own.
    _make_way()
finally:
    try:
        if _is_first:
            if "COVEY_SNAPSHOT" in os.environ and "COVEY_SNAPSHOT_OF" in os.environ:
                _point_into_snapshot(os.environ["COVEY_SNAPSHOT_OF"], os.environ["COVEY_SNAPSHOT"])
            attach()
    except (ImportError, OSError):
        pass
