"""Fit a line with DistributedDataParallel, and get the weights back as a return value.

python train.py
python train.py --on slurm
python train.py --on kubernetes --image IMAGE    # one with this Python and torch
"""

import argparse

import covey


def train(lr: float, steps: int) -> dict[str, float]:
    import torch

    # Imported later, this module keeps the process group alive past destroy_process_group(), and
    # Gloo's threads can then abort the interpreter as it exits.
    import torch.distributed.nn
    from torch import distributed as dist

    dist.init_process_group("gloo")
    # Each rank has its own samples of y = 3x - 1, and starts from its own weights.
    torch.manual_seed(dist.get_rank())
    x = torch.randn(256, 1)
    y = 3 * x - 1 + 0.1 * torch.randn_like(x)
    line = torch.nn.Linear(1, 1)
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        if step % 20 == 0 and dist.get_rank() == 0:
            print(f"step={step} loss={loss.item():.4f}")
    dist.barrier()
    dist.destroy_process_group()
    return {"slope": line.weight.item(), "intercept": line.bias.item()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a line on several ranks.")
    parser.add_argument("--replicas", type=int, default=4)
    parser.add_argument("--on", help="a target or a profile")
    parser.add_argument("--image")
    args = parser.parse_args()

    results = covey.run(
        train,
        kwargs={"lr": 0.1, "steps": 60},
        framework="pytorch",
        replicas=args.replicas,
        on=args.on,
        image=args.image,
    )
    for rank, result in enumerate(results):
        print(f"rank={rank} slope={result['slope']:.4f} intercept={result['intercept']:.4f}")


if __name__ == "__main__":
    main()
