"""A Hydra program whose trials are jobs, each with a PyTorch world and a directory of its own.

python train.py --multirun lr=0.01,0.1
python train.py --multirun lr=0.01,0.1 ranks=1,2 hydra.launcher.on=slurm
"""

import logging
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

log = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config: DictConfig) -> float:
    import torch
    from torch import distributed as dist

    dist.init_process_group("gloo")
    # Each rank has its own samples of y = 3x, and all follow the mean of their gradients.
    torch.manual_seed(dist.get_rank())
    x = torch.randn(256)
    y = 3 * x + 0.1 * torch.randn_like(x)
    slope = torch.zeros(())
    for _ in range(config.steps):
        gradient = (2 * x * (slope * x - y)).mean()
        dist.all_reduce(gradient)
        slope -= config.lr * gradient / dist.get_world_size()
    loss = (slope * x - y).square().mean().item()
    if dist.get_rank() == 0:
        log.info(f"lr={config.lr} world={dist.get_world_size()} slope={slope:.2f} loss={loss:.4f}")
        torch.save(slope, Path(HydraConfig.get().runtime.output_dir, "slope.pt"))
    dist.destroy_process_group()
    return loss  # For a sweeper that optimizes.


if __name__ == "__main__":
    main()
