import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BINARY, Covey
from hosts import Hosts, Login, need_sshd, own_hosts
from kube import COVEY_IMAGE, Kube, need_testbed, run_testbed
from pools import Pools
from queueing import Bench, tidy_bench
from sites import TARGETS, Site, open_site
from slurm import Slurm, own_slurm


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """The tests on Slurm and over ssh have the longest waits, which the others can fill."""
    items.sort(key=lambda item: {"slurm", "login", "hosts"}.isdisjoint(item.fixturenames))
    # At most two at once, or they starve each other past the frameworks' own time-outs.
    for index, item in enumerate(item for item in items if item.get_closest_marker("frameworks")):
        item.add_marker(pytest.mark.xdist_group(f"frameworks-{index % 2}"))


@pytest.fixture(scope="session", autouse=True)
def _signals_as_in_a_terminal() -> None:
    """Under `nohup` or `&`, covey would inherit ignored signals. A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def covey(tmp_path: Path) -> Iterator[Covey]:
    if not BINARY.exists():
        pytest.exit(f"there is no {BINARY}; run `make build`, or set COVEY_BIN", returncode=2)
    sandbox = Covey(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def bench(covey: Covey) -> Iterator[Bench]:
    yield from tidy_bench(covey)


@pytest.fixture
def pools(covey: Covey) -> Pools:
    return Pools(covey)


@pytest.fixture
def kube(covey: Covey) -> Iterator[Kube]:
    cluster = Kube(covey)
    yield cluster
    covey.close()
    cluster.close()


@pytest.fixture
def own_cluster(covey: Covey) -> Iterator[Kube]:
    """For a test that changes what all of a cluster's users share."""
    need_testbed()
    with tempfile.TemporaryDirectory(prefix="kube-", dir="/tmp") as directory:
        run_testbed(directory, "up")
        try:
            run_testbed(directory, "image", COVEY_IMAGE, f"{BINARY}:/usr/local/bin/covey")
            yield Kube(covey, directory)
        finally:
            covey.close()
            run_testbed(directory, "down")


@pytest.fixture
def slurm(covey: Covey) -> Iterator[Slurm]:
    with own_slurm(covey) as cluster:
        yield cluster


@pytest.fixture
def login(covey: Covey) -> Iterator[Slurm]:
    need_sshd()
    with own_slurm(covey, Login) as cluster:
        yield cluster
        cluster.kill_login_node()


@pytest.fixture
def hosts(covey: Covey) -> Iterator[Hosts]:
    with own_hosts(covey) as boxes:
        yield boxes


@pytest.fixture(params=TARGETS)
def site(request: pytest.FixtureRequest, covey: Covey) -> Site:
    return open_site(request, covey)
