"""Whatever is mounted, what a job writes either reaches a disk and is kept, or fails."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import Covey
from manifests import await_file, claim, container, mounts, one_pod, run, write
from slurm import Slurm
from test_manifests_pods import anyone, need_views  # noqa: F401

SAVE = "cat data/rows > best.tmp; mv best.tmp best.pt; mkdir ckpt; echo new > ckpt/m.pt"
WORKSPACE = one_pod(
    container(
        f"sh train.sh; {SAVE}",
        workingDir="/covey-workspace",
        volumeMounts=mounts(data="/covey-workspace/data"),
    ),
    volumes=[claim("data", "data")],
)


def prepare(covey: Covey) -> Path:
    covey.write("train.sh", "true")
    covey.write("best.pt", "old\n")
    return covey.write("../rows/rows", "new\n").parent


def assert_saved(directory: Path) -> None:
    assert [(directory / name).read_text() for name in ("best.pt", "ckpt/m.pt")] == ["new\n"] * 2


def in_workdir(covey: Covey, rows: Path, command: str = SAVE) -> str:
    return f"{{command: '{command}', volumes: [{{mountPath: {covey.cwd}/data, path: {rows}}}]}}"


@pytest.mark.parametrize("kind", ["job file", "manifest"])
def test_a_volume_in_the_working_directory_leaves_it_on_the_disk(anyone: Covey, kind: str) -> None:  # noqa: F811
    rows = prepare(anyone)
    if kind == "manifest":
        run(anyone, WORKSPACE, "--volume", f"data={rows}")
    else:
        anyone.run(in_workdir(anyone, rows))
    assert_saved(anyone.cwd)
    assert sorted(os.listdir(anyone.cwd)) == ["best.pt", "ckpt", "job.yaml", "train.sh"]


def test_a_submitted_manifest_saves_into_its_copy(anyone: Covey) -> None:  # noqa: F811
    rows = prepare(anyone)
    job = anyone("submit", write(anyone, WORKSPACE), "--volume", f"data={rows}").out.strip()
    anyone("wait", job)
    assert_saved(anyone.store / "jobs" / job / "code")
    assert (anyone.cwd / "best.pt").read_text() == "old\n"


@pytest.mark.parametrize("kind", ["job file", "manifest"])
def test_the_same_holds_on_slurm(covey: Covey, slurm: Slurm, kind: str) -> None:
    rows = prepare(covey)
    if kind == "manifest":
        run(covey, WORKSPACE, "--volume", f"data={rows}", "--on", "slurm")
    else:
        slurm.run(in_workdir(covey, rows))
    assert_saved(covey.cwd)


def test_a_write_beside_a_volume_is_kept_or_fails(anyone: Covey) -> None:  # noqa: F811
    with tempfile.TemporaryDirectory(dir="/tmp") as roots:
        os.chmod(roots, 0o755)
        is_roots = os.geteuid() == 0 and bool(anyone.wrapper)
        kept = [f"{anyone.root}/home", f"{anyone.root}/new/deep", *([] if is_roots else [roots])]
        places = {*kept, roots, "/covey-top", "/etc", "/opt/covey-deep"}
        volumes = ", ".join(f"{{mountPath: {place}/covey-data, path: .}}" for place in places)
        tries = "; ".join(
            f"mkdir {place}/covey-results && touch {place}/covey-results/m.pt && echo wrote={place}"
            for place in [*places, ""]
        )
        result = anyone.run(f"{{command: '{tries}; true', volumes: [{volumes}]}}")
        assert result.values("wrote") == sorted(kept)
        for place in kept:
            assert [path.name for path in Path(place).glob("covey-*/*")] == ["m.pt"]
            assert not Path(place, "covey-data").exists()


def test_a_mount_point_stays_until_the_last_job_has_ended(anyone: Covey) -> None:  # noqa: F811
    rows = prepare(anyone)
    jobs = []
    for name in ("first", "second"):
        script = f"touch {name}; {await_file(name + '.go')}; cat data/rows"
        jobs.append(anyone.detach(anyone.job(in_workdir(anyone, rows, script))))
        anyone.await_file(name)
    for name, job in zip(("first", "second"), jobs, strict=True):
        (anyone.cwd / f"{name}.go").touch()
        assert anyone("attach", job).texts == ["new"]
    assert not (anyone.cwd / "data").exists()


def test_only_mount_points_that_covey_made_are_removed(covey: Covey) -> None:
    need_views()
    rows = prepare(covey)
    (covey.cwd / "own").mkdir()
    covey.write("own.txt", "")
    sources = {"own": rows, "own.txt": rows / "rows", "a/b": rows, "c/d.txt": rows / "rows"}
    volumes = [f"{{mountPath: {covey.cwd}/{at}, path: {path}}}" for at, path in sources.items()]
    spec = f"{{command: cat own/rows own.txt a/b/rows c/d.txt, volumes: [{', '.join(volumes)}]}}"
    assert covey.run(spec).texts == ["new"] * 4
    assert sorted(os.listdir(covey.cwd)) == ["best.pt", "job.yaml", "own", "own.txt", "train.sh"]


def test_replicas_do_not_take_a_mount_point_for_the_hosts_working_directory(covey: Covey) -> None:
    need_views()
    main = container("touch $COVEY_REPLICA; " + await_file("go"), workingDir=f"{covey.root}/app")
    first = covey.detach(write(covey, one_pod(main)))
    covey.await_file("0")
    run(covey, one_pod(container("touch go", workingDir=f"{covey.root}/app")))
    covey("wait", first)
    assert not (covey.root / "app").exists()


def test_an_empty_dir_that_the_job_starts_in_is_kept(anyone: Covey) -> None:  # noqa: F811
    main = container(
        'test -z "`ls`"; touch model.pt /covey-cache/junk',
        workingDir="/covey-work/run",
        volumeMounts=mounts(work="/covey-work", cache="/covey-cache"),
    )
    job = one_pod(main, volumes=[{"name": name, "emptyDir": {}} for name in ("work", "cache")])
    for _ in range(2):
        run(anyone, job, "--output", "./out")
    files = [path.name for path in (anyone.cwd / "out").rglob("*") if path.is_file()]
    assert files == ["model.pt"] * 2


def test_a_volume_does_not_hide_the_output(covey: Covey) -> None:
    need_views()
    rows = prepare(covey)
    volume = f"{{mountPath: {covey.root}/disk, path: {rows}}}"
    spec = f"{{command: touch $COVEY_OUTPUT/model.pt, volumes: [{volume}]}}"
    covey.run(spec, "--output", covey.root / "disk/out")
    assert (covey.root / "disk/out/model.pt").exists()
    assert os.listdir(rows) == ["rows"]
