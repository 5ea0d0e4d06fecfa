"""Meets a launcher as it runs, however it was started, and has it form the planned world."""

import os
import sys

import _covey_probe as probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

Plan = probe.load("worlds").Plan
_LOOPBACK = ("", "localhost", "127.0.0.1")
# What Covey gives a process that it takes for a rank.
_OF_A_RANK = """RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE ROLE_RANK
    ROLE_WORLD_SIZE TORCHELASTIC_RUN_ID PL_TRAINER_DEVICES PL_TRAINER_NUM_NODES SLURM_NTASKS
    SLURM_PROCID SLURM_LOCALID SLURM_NTASKS_PER_NODE"""


class _Accelerate:
    processes = 0  # In this replica, once Accelerate has settled that.


def forget_rank() -> None:
    for name in _OF_A_RANK.split():
        os.environ.pop(name, None)


def _take_over(launcher: str) -> "Any":
    """Return the plan, once this is the only copy of the command in its replica."""
    plan = Plan(probe.ask("launches " + launcher))
    if plan.size:
        forget_rank()
    return plan


def _refuse(problem: str, remedy: str) -> "NoReturn":
    probe.ask("refuses\n" + problem + "\n" + remedy)
    raise SystemExit(1)


def _check_processes(plan: "Any", launcher: str, processes: int, flag: str) -> None:
    if processes != plan.processes and not plan.is_open and not plan.has_formed:
        _refuse(
            f"{launcher} was told to start {processes} in a replica, and the job has "
            f"`processes: {plan.processes}`",
            f"leave out {flag}, or give the job -n {processes}",
        )


def _check_address(plan: "Any", launcher: str) -> None:
    if plan.nodes > 1 and not plan.address:
        _refuse(
            f"{launcher} would start a world of its own in each replica",
            "give the job `framework: pytorch` (-f pytorch)",
        )


def wrap(run: "Any", *args: "Any", **kwargs: "Any") -> object:
    probe.ask("wraps")
    return run(*args, **kwargs)


def end_ranks(end: "Any", *args: "Any", **kwargs: "Any") -> object:
    """While the replica is being stopped, one rank's end must not cut short another's saving."""
    probe.ask("ends")
    return end(*args, **kwargs)


def torchrun(launch: "Any", config: "Any", *args: "Any", **kwargs: "Any") -> object:
    """Also under `fabric run`, `tune run`, `accelerate launch` and others that are built on it."""
    plan = _take_over("torchrun")
    if plan.size:
        is_stated = any(word.startswith(("--nproc", "--devices")) for word in sys.argv)
        if _Accelerate.processes:
            config.nproc_per_node = _Accelerate.processes
        elif config.nproc_per_node == 1 and not is_stated:
            config.nproc_per_node = plan.processes
        _check_processes(plan, "torchrun", config.nproc_per_node, "--nproc_per_node")
        _place_torchrun(plan, config)
    return launch(config, *args, **kwargs)


def _place_torchrun(plan: "Any", config: "Any") -> None:
    host, _, port = config.rdzv_endpoint.partition(":")
    is_static = config.rdzv_backend == "static"
    is_alone = config.max_nodes == 1 or port == "0"
    is_here = host in (*_LOOPBACK, plan.address)
    if not is_alone and is_here and not config.min_nodes <= plan.nodes <= config.max_nodes:
        _refuse(
            f"torchrun was told of {config.max_nodes} nodes, and the job has {plan.nodes}",
            f"leave out --nnodes, or give the job --replicas {config.max_nodes}",
        )
    cannot_meet = host in _LOOPBACK and plan.address not in _LOOPBACK
    if plan.nodes > 1 and (is_alone or cannot_meet or (is_static and is_here and plan.address)):
        _check_address(plan, "torchrun")
        config.min_nodes = config.max_nodes = plan.nodes
        config.rdzv_backend, config.run_id = "static", os.environ.get("COVEY_JOB", "none")
        config.rdzv_endpoint = f"{plan.address}:{plan.port}"
        config.rdzv_configs["rank"] = plan.node
    elif not is_alone:
        probe.ask("vouches")
    elif is_static and port in ("29500", "29400") and plan.address:
        # Every other torchrun, or `fabric run`, on this machine has that port too.
        config.rdzv_endpoint = f"{plan.address}:{plan.port}"


def accelerate(validate: "Any", args: "Any") -> object:
    """It reads only flags and a file, and --num_processes counts those of all machines."""
    plan, stated = _take_over("accelerate"), args.num_processes
    if not plan.size or (plan.nodes == 1 and (args.num_machines or 1) > 1):
        return validate(args)
    _check_address(plan, "accelerate")
    may_differ = plan.is_open or plan.has_formed
    if stated not in (None, plan.size) and not (may_differ and stated % plan.nodes == 0):
        _refuse(
            f"accelerate was told to start {stated} in all, and the job has {plan.size} ranks",
            f"leave out --num_processes, or give the job {stated} ranks",
        )
    has_file = args.config_file or os.path.isfile(validate.__globals__["default_config_file"])
    may_choose = plan.is_open and (plan.nodes == 1 or has_file or not plan.is_exact)
    if stated is None and not may_choose:
        args.num_processes = plan.size
    if not has_file:
        args.num_machines = 1 if may_choose and stated is None else plan.nodes
    result = validate(args)
    if stated is None and may_choose:
        # A file that was written for another number of machines says nothing about these.
        applies = args.num_machines == plan.nodes or not plan.is_exact
        each = args.num_processes // (args.num_machines or 1) if applies else 0
        args.num_processes = max(each, plan.processes) * plan.nodes
    is_planned = args.num_processes == plan.size
    _Accelerate.processes = plan.processes if is_planned else args.num_processes // plan.nodes
    args.num_machines, args.machine_rank = plan.nodes, plan.node
    if plan.nodes > 1 or (plan.address and args.main_process_port is None):
        args.main_process_ip, args.main_process_port = plan.address, plan.port
        args.same_network, args.rdzv_backend = True, "static"
        # The others start the ranks of all machines from the first, over ssh.
        args.deepspeed_multinode_launcher = "standard"
    return result


def accelerate_without_gpus(launch: "Any", args: "Any") -> object:
    """Here it would start one process, whatever it was told."""
    if not _Accelerate.processes or args.num_processes == 1 or args.mpirun_hostfile:
        return launch(args)
    from torch.distributed import run

    command, environment = launch.__globals__["prepare_simple_launcher_cmd_env"](args)
    os.environ.update(environment)
    return run.run(run.parse_args(["--standalone", "--no_python", *command]))


def deepspeed(parse: "Any", *words: "Any", **named: "Any") -> object:
    """It reads flags and a hostfile, and hands them to a second process on each node."""
    args = parse(*words, **named)
    plan = _take_over("deepspeed")
    if not plan.size or os.path.isfile(args.hostfile):
        probe.ask("vouches")
        return args
    _check_address(plan, "deepspeed")
    # With --num_gpus it would take the machine's first GPUs, whoever has them.
    visible = os.environ["COVEY_VISIBLE_GPUS"] = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    args.num_nodes, args.no_ssh = -1, False
    if args.num_gpus < 1 and not args.include and not args.exclude:
        may_choose = plan.is_open and (plan.nodes == 1 or not plan.is_exact)
        args.num_gpus = len(visible.split(",")) if visible else -1
        args.num_gpus = args.num_gpus if may_choose else plan.processes
    return args


def deepspeed_node(parse: "Any") -> object:
    import base64
    import json

    args = parse()
    plan = _take_over("deepspeed")
    visible = os.environ.pop("COVEY_VISIBLE_GPUS", None)
    if visible is None:
        return args
    (slots,) = json.loads(base64.urlsafe_b64decode(args.world_info)).values()
    _check_processes(plan, "deepspeed", len(slots), "--num_gpus and --include")
    gpus = visible.split(",")
    if visible and max(slots) < len(gpus):
        slots = [gpus[slot] for slot in slots]
    nodes = {f"node-{node}": slots for node in range(plan.nodes)}
    args.world_info = base64.urlsafe_b64encode(json.dumps(nodes).encode())
    args.node_rank = plan.node
    if plan.nodes > 1 or (plan.address and args.master_port == 29500):
        args.master_addr, args.master_port = plan.address, plan.port
    return args


def horovodrun(parse: "Any") -> object:
    """It reads only flags, and starts all ranks from one place."""
    plan = Plan(probe.ask("plan"))
    hostfile = os.environ.get("COVEY_HOSTFILE")
    slots = plan.size
    if hostfile and not slots:
        with open(hostfile) as file:
            slots = sum(int(line.rpartition("=")[2]) for line in file)
    if slots:
        sys.argv[1:1] = ["-np", str(slots)]  # One that follows wins.
    args = parse()
    if plan.size > 1 and args.num_proc != plan.size:
        _refuse(
            f"horovodrun was told to start {args.num_proc}, and the job has {plan.size} ranks",
            f"leave out -np, or give the job {args.num_proc} ranks",
        )
    if plan.is_under_mpi and plan.size > 1:
        # This is one of the ranks already, so all that is left to do is to set Horovod's options.
        environment = dict(os.environ)
        parse.__globals__["config_parser"].set_env_from_args(environment, args)
        os.execvpe(args.command[0], args.command, environment)
    if plan.nodes > 1:
        _refuse(
            "horovodrun would start a world of its own in each replica",
            "give the job `framework: mpi` (-f mpi)",
        )
    _take_over("horovodrun")
    if not plan.size and not (args.hosts or args.hostfile or args.host_discovery_script):
        args.hostfile = hostfile
    return args
