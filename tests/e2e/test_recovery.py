"""A checkpointing PyTorch run that is killed again and again ends with the same weights."""

import pytest
from sites import Site

pytestmark = pytest.mark.frameworks

KILLS = 20

# In each of the first attempts, a timer kills one rank: while it starts, steps or saves.
TRAIN = """
import hashlib, os, random, signal, sys, threading, time
from pathlib import Path
import torch
from torch import distributed as dist

STEPS, kills, attempt = 420, int(sys.argv[1]), int(os.environ["COVEY_ATTEMPT"])
fate = random.Random(attempt)
is_doomed = attempt <= kills and fate.randrange(2) == int(os.environ["RANK"])
killer = threading.Timer(fate.uniform(0, 0.02), os.kill, [os.getpid(), signal.SIGKILL])
steps_to_live = 0 if fate.random() < 0.2 else fate.randrange(1, 20)
if is_doomed and steps_to_live == 0:
    killer.start()

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
momenta = [torch.zeros_like(weight) for weight in model.parameters()]
path, done = Path(os.environ["COVEY_OUTPUT"], f"{kills}.pt"), 0
if path.exists():
    done, weights, momenta = torch.load(path)
    model.load_state_dict(weights)
print(f"resumed={done}")

for step in range(done + 1, STEPS + 1):
    if is_doomed and step - done == steps_to_live:
        killer.start()
    if is_doomed and step - done == 20:
        time.sleep(600)
    x = torch.randn(32, 16, generator=torch.Generator().manual_seed(2 * step + dist.get_rank()))
    model.zero_grad()
    (model(x) - x[:, :1].sin()).square().mean().backward()
    for weight, momentum in zip(model.parameters(), momenta):
        dist.all_reduce(weight.grad)
        weight.data -= 0.01 * momentum.mul_(0.9).add_(weight.grad)
    if step % 3 == 0 and dist.get_rank() == 0:
        torch.save((step, model.state_dict(), momenta), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)

everything = b"".join(weight.detach().numpy().tobytes() for weight in model.parameters())
print(f"weights={hashlib.sha256(everything).hexdigest()}")
dist.barrier()
os._exit(0)
"""


def test_twenty_kills_change_no_bit_of_the_weights(site: Site) -> None:
    site.covey.write("train.py", TRAIN)
    calm, killed = (
        site.run(
            framework="pytorch",
            command=f"python train.py {kills}",
            preload=["torch"],
            retries={"max": kills, "backoff": 0},
            roles={"worker": {"replicas": 2}},
        )
        for kills in (0, KILLS)
    )
    assert len(calm.values("weights")) == 2
    assert killed.values("weights") == calm.values("weights")
    assert len(set(killed.values("resumed"))) > KILLS / 2
    status = site.covey.status()
    assert [attempt["cause"] for attempt in status["attempts"]] == ["signal"] * KILLS + [None]
    assert 0 < status["lostShare"] < 1
    text = site.covey("status", "last").out
    assert "to restarts" in text
    assert text.count("was killed by signal 9") == KILLS
