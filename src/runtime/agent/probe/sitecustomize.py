"""Covey puts this on PYTHONPATH. Unless COVEY_PROBE is off, it tells the replica's agent why the
script has ended, and shows it the stack on request. probes.h is the other end.

It has to load quickly, and in any Python from 3.6 on. So the files beside it are read only when
one of the functions in _HOOKS is called.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DIRECTORY = os.path.dirname(__file__)

# By module: what is called in place of a function there, with that function as its first argument.
_HOOKS = {
    "torch.distributed.distributed_c10d": {
        "init_process_group": "worlds.join_torch",
        "destroy_process_group": "worlds.leave_torch",
    },
    "torch.multiprocessing.spawn": {"start_processes": "worlds.spawn"},
    "torch.distributed.launcher.api": {"launch_agent": "launchers.torchrun"},
    "torch.distributed.elastic.multiprocessing.api": {"PContext.close": "launchers.end_ranks"},
    "accelerate.state": {"PartialState._prepare_backend": "trainers.choose_backend"},
    "accelerate.commands.launch": {
        "_validate_launch_command": "launchers.accelerate",
        "simple_launcher": "launchers.accelerate_without_gpus",
    },
    "deepspeed.launcher.runner": {"parse_args": "launchers.deepspeed"},
    "deepspeed.launcher.launch": {
        "parse_args": "launchers.deepspeed_node",
        "terminate_process_tree": "launchers.end_ranks",
    },
    "horovod.runner.launch": {"parse_args": "launchers.horovodrun"},
    "conda.cli.main_run": {"execute": "launchers.wrap"},
    "jax._src.distributed": {"State.initialize": "worlds.join_jax"},
    "mpi4py.MPI": {},
    "tensorflow": {},
}
for _trainer, _fabric in (
    ("lightning.pytorch", "lightning.fabric"),
    ("pytorch_lightning", "lightning_fabric"),
):
    _HOOKS[_trainer + ".trainer.connectors.accelerator_connector"] = {
        "_AcceleratorConnector.__init__": "trainers.connect"
    }
    _HOOKS[_trainer + ".trainer.trainer"] = {"Trainer._fit_impl": "trainers.train"}
    _HOOKS[_trainer + ".callbacks.model_checkpoint"] = {
        "ModelCheckpoint.load_state_dict": "trainers.load_checkpoints_state"
    }
    _HOOKS[_fabric + ".connector"] = {"_Connector.__init__": "trainers.connect"}
    _HOOKS[_fabric + ".fabric"] = {"Fabric._validate_setup": "trainers.train"}
if "SLURM_JOB_ID" in os.environ:
    _HOOKS["torch.utils.data._utils.worker"] = {"_worker_loop": "trainers.load_data"}


class _Agent:
    setting = ""  # COVEY_PROBE, once this process has been let in.
    fd = pid = inode = -1
    has_framework = False


def _is_connected() -> bool:
    # A fork is not the rank, and a program may have closed what it did not open.
    try:
        return os.getpid() == _Agent.pid and os.fstat(_Agent.fd).st_ino == _Agent.inode
    except OSError:
        return False


def _connect(setting: str) -> None:
    import _socket

    address, index, _ = setting.split(" ")
    agent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        agent.connect("\0" + address)
    finally:
        fd = agent.detach()
    _Agent.setting, _Agent.fd, _Agent.pid = setting, fd, os.getpid()
    _Agent.inode = os.fstat(fd).st_ino
    # Under a launcher, this is what tells the ranks apart.
    names = ["RANK"] if "LOCAL_RANK" in os.environ else ["OMPI_COMM_WORLD_RANK", "PMI_RANK"]
    tell(" ".join(("hello", index, first_variable(*names), str(os.getppid()))))
    if _Agent.has_framework:
        tell("imports")
    if os.environ.get("COVEY_REPLICA") == "0" and first_variable(*names) in ("", "0"):
        tell("\n".join(["python", sys.version.split()[0], *_installed()]))


def _installed() -> "list[str]":
    """The names of the packages' own folders have their versions, so no file has to be read."""
    found = []
    for directory in sys.path:
        try:
            found += [name for name in os.listdir(directory) if name.endswith("-info")]
        except OSError:
            continue
    return found[:2000]


def first_variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def mpi_size() -> str:
    return first_variable("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def tell(text: str) -> None:
    record = text.replace("\x01", "").replace("\x02", "").encode("utf-8", "replace")
    try:
        if _is_connected():
            os.write(_Agent.fd, b"\x01" + record + b"\x02")
    except OSError:
        pass


def ask(text: str) -> str:
    """Wait for the agent's answer, which is empty if there is no agent."""
    answer = b""
    try:
        if not _is_connected():
            _connect(_Agent.setting)
        tell(text)
        while not answer.endswith(b"\n"):
            answer += os.read(_Agent.fd, 4096) or b"\n"
    except (OSError, ValueError):
        pass
    return answer.decode().strip()


def load(name: str) -> "Any":
    """Return one of the files beside this one."""
    full_name = "_covey_" + name
    if full_name not in sys.modules:
        from importlib.machinery import SourceFileLoader

        module = type(sys)(full_name)
        SourceFileLoader(full_name, os.path.join(_DIRECTORY, name + ".py")).exec_module(module)
        sys.modules[full_name] = module
    return sys.modules[full_name]


def _divert(module: object, path: str, hook: str) -> None:
    import functools

    owner_name, _, name = path.rpartition(".")
    owner = getattr(module, owner_name, None) if owner_name else module
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def diverted(*args: object, **kwargs: object) -> object:
        if not _Agent.setting:
            return original(*args, **kwargs)
        file, function = hook.split(".")
        return getattr(load(file), function)(original, *args, **kwargs)

    setattr(owner, name, diverted)


class _HookFinder:
    @classmethod
    def find_spec(cls: "Any", name: str, path: "Any" = None, target: "Any" = None) -> object:
        if name not in _HOOKS:
            return None
        others = (one for one in sys.meta_path if one is not cls and hasattr(one, "find_spec"))
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        loader: Any = spec and spec.loader
        # One that serves several modules is not ours to change.
        if getattr(loader, "name", None) != name:
            return spec
        exec_module, get_code = loader.exec_module, loader.get_code

        def exec_and_divert(module: object) -> None:
            exec_module(module)
            for function, hook in _HOOKS[name].items():
                _divert(module, function, hook)
            if not _Agent.has_framework:
                _Agent.has_framework = True
                tell("imports")
            if name == "mpi4py.MPI" and _Agent.setting:
                load("worlds").join_mpi(module)

        def code_of_import(fullname: str) -> object:
            # `python -m` would run a copy of the module, which nothing has diverted.
            if sys._getframe(1).f_globals.get("__name__") != "runpy":
                return get_code(fullname)
            main = "run_commandline" if name.startswith("horovod.") else "main"
            return compile("from " + name + " import " + main + "; " + main + "()", name, "exec")

        loader.exec_module, loader.get_code = exec_and_divert, code_of_import
        return spec


def _watch_exits(main_thread: int) -> None:
    """MPI and JAX wait for the other ranks as they exit, so the code may never reach the agent."""
    import _thread
    import gc

    # A built-in class takes no attribute, but its dictionary does.
    attributes = gc.get_referents(vars(SystemExit))[0]
    member = attributes["code"]

    def read_code(error: SystemExit) -> object:
        code = member.__get__(error)
        # If no Python code is running, it is the interpreter that asks, in order to exit.
        if not sys._getframe().f_back and _thread.get_ident() == main_thread:
            tell("exits " + str(code & 255 if isinstance(code, int) else int(code is not None)))
        return code

    # Before Python 3.12, the real one makes no exception to be asked. A function in its place
    # would become a method as a class's attribute.
    class Exit:
        __name__ = __qualname__ = "exit"
        __module__ = "sys"

        def __call__(self, status: object = None) -> None:
            raise SystemExit(status)

        def __reduce__(self) -> str:
            return "exit"

    attributes["code"] = property(read_code, member.__set__)
    vars(sys)["exit"] = Exit()


def attach() -> None:
    setting = os.environ.get("COVEY_PROBE", "")
    if setting.count(" ") != 2:
        return
    import _signal
    import _thread
    import atexit
    import faulthandler

    _connect(setting)
    main_thread = _thread.get_ident()

    def on_exception(kind: type, error: BaseException, frames: "Any") -> None:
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
        earlier_hook(kind, error, frames)

    def show_stack(number: int, frame: object) -> None:
        if _is_connected():
            faulthandler.dump_traceback(_Agent.fd, all_threads=False)

    earlier_hook, sys.excepthook = sys.excepthook, on_exception
    if sys.implementation.name == "cpython":
        _watch_exits(main_thread)
    atexit.register(tell, "ending")
    # The first is safe at any moment. The second also works inside C code, and is sent only if the
    # first gets no answer. Both signals are ignored where nothing handles them.
    _signal.signal(_signal.SIGURG, show_stack)
    _signal.siginterrupt(_signal.SIGURG, False)
    faulthandler.register(_signal.SIGWINCH, _Agent.fd, all_threads=False)
    # The last word is the agent's process id, if whatever stands between may be a launcher.
    is_wrapped = setting.rpartition(" ")[2] not in ("0", str(os.getppid()))
    if is_wrapped and ask("starts " + mpi_size()) == "alone":
        load("launchers").forget_rank()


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
                load("editable").point_into_snapshot(
                    os.environ["COVEY_SNAPSHOT_OF"], os.environ["COVEY_SNAPSHOT"]
                )
            sys.meta_path.insert(0, _HookFinder)  # type: ignore[arg-type]
            attach()
    except (ImportError, OSError):
        pass
