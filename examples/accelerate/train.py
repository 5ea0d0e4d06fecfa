"""Fit a linear model with Hugging Face Accelerate."""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    accelerator = Accelerator()
    rank = accelerator.process_index
    total = accelerator.reduce(torch.tensor(rank + 1, device=accelerator.device), "sum")
    print(
        f"rank={rank} world={accelerator.num_processes} sum={int(total)}"
        f" local_rank={accelerator.local_process_index}"
    )

    torch.manual_seed(0)
    x = torch.randn(1024, 8)
    data = TensorDataset(x, x @ torch.randn(8, 1))
    layer = nn.Linear(8, 1)
    model, optimizer, loader = accelerator.prepare(
        layer, torch.optim.SGD(layer.parameters(), lr=0.05), DataLoader(data, batch_size=32)
    )

    losses = []
    for _ in range(4):
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            accelerator.backward(loss)
            optimizer.step()
            losses.append(loss.item())

    checksum = sum(p.double().sum().item() for p in model.parameters())
    print(
        f"rank={rank} first_loss={losses[0]:.4f} last_loss={losses[-1]:.4f} checksum={checksum:.6f}"
    )
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main()
