"""Fit a linear model with Lightning's Trainer."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(8, 1)
        self.losses: list[float] = []

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        x, y = batch
        loss = nn.functional.mse_loss(self.layer(x), y)
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05)


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(1024, 8)
    data = TensorDataset(x, x @ torch.randn(8, 1))
    model = Regression()
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=4,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataLoader(data, batch_size=32))

    rank = trainer.global_rank
    total = trainer.strategy.reduce(torch.tensor(rank + 1), reduce_op="sum")
    trainer.strategy.barrier()
    checksum = sum(p.double().sum().item() for p in model.parameters())
    print(
        f"rank={rank} world={trainer.world_size} sum={int(total)}"
        f" local_rank={trainer.local_rank} node_rank={trainer.node_rank}"
    )
    print(
        f"rank={rank} first_loss={model.losses[0]:.4f} last_loss={model.losses[-1]:.4f}"
        f" checksum={checksum:.6f}"
    )


if __name__ == "__main__":
    main()
