"""Train a small classifier with DistributedDataParallel, resuming from a checkpoint if any."""

import argparse
import os
from pathlib import Path

import torch

# Imported later, this module keeps the process group alive past destroy_process_group(), and
# Gloo's threads can then abort the interpreter as it exits.
import torch.distributed.nn
from torch import distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES, CLASSES, SAMPLES = 16, 4, 2048
CHECKPOINT_EVERY = 20


def pick_device() -> torch.device:
    """Use a GPU if each process on this node can have its own: NCCL refuses to share one."""
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    return device


def load_shard(rank: int, world: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return this rank's share of a synthetic data set."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(SAMPLES, FEATURES, generator=generator)
    y = (x @ torch.randn(FEATURES, CLASSES, generator=generator)).argmax(dim=1)
    return x[rank::world].to(device), y[rank::world].to(device)


def save(path: Path, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Write a checkpoint so that a crash leaves either the old one or the new one."""
    partial = path.with_suffix(".partial")
    state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def train(device: torch.device, lr: float, steps: int) -> None:
    rank, world = dist.get_rank(), dist.get_world_size()

    total = torch.tensor(rank + 1, device=device)
    dist.all_reduce(total)
    print(
        f"rank={rank} world={world} sum={total.item()} local_rank={os.environ['LOCAL_RANK']}"
        f" local_world={os.environ['LOCAL_WORLD_SIZE']} device={device}"
    )

    # Each rank starts from different weights, so equal checksums show that DDP joined them.
    torch.manual_seed(rank)
    model = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, CLASSES)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)

    output = os.environ.get("COVEY_OUTPUT")
    checkpoint = Path(output, "checkpoint.pt") if output else None
    done = 0
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
        print(f"rank={rank} resumed_step={done}")

    x, y = load_shard(rank, world, device)

    @torch.no_grad()
    def mean_loss() -> float:
        loss = nn.functional.cross_entropy(model(x), y)
        dist.all_reduce(loss)
        return loss.item() / world

    ddp = DistributedDataParallel(model)
    first_loss = mean_loss()
    for step in range(done + 1, steps + 1):
        optimizer.zero_grad()
        nn.functional.cross_entropy(ddp(x), y).backward()
        optimizer.step()
        if step % CHECKPOINT_EVERY == 0 or step == steps:
            loss = mean_loss()
            if rank == 0:
                if checkpoint:
                    save(checkpoint, step, model, optimizer)
                print(f"step={step} loss={loss:.4f}")

    checksum = sum(p.double().sum().item() for p in model.parameters())
    print(
        f"rank={rank} first_loss={first_loss:.4f} last_loss={mean_loss():.4f}"
        f" checksum={checksum:.6f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()

    device = pick_device()
    if device.type == "cpu" and (torch.cuda.is_available() or torch.__version__ < "2"):
        # With too few GPUs the default would be NCCL alone, and PyTorch 1 has no default.
        dist.init_process_group("gloo")
    else:
        dist.init_process_group()
    train(device, args.lr, args.steps)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
