"""Train with DDP, print when the first optimizer step is done, and have a rank die in attempt 1."""

import os
import signal
import time

import torch

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
restarts = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))
is_first_attempt = os.environ.get("COVEY_ATTEMPT", str(restarts + 1)) == "1"
for step in range(10**6 if is_first_attempt else 1):
    optimizer.zero_grad()
    model(torch.randn(16, 8)).square().mean().backward()
    optimizer.step()
    if step == 0:
        os.write(1, f"{'first' if is_first_attempt else 'again'}={time.time()}\n".encode())
    if step == 200 and torch.distributed.get_rank() == 1:
        os.write(1, f"died={time.time()}\n".encode())
        os.kill(os.getpid(), signal.SIGKILL)
torch.distributed.barrier()
os._exit(0)
