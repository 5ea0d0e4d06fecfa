"""How many CPUs and how much memory a job gets where cores have threads and GPUs have defaults."""

from slurm import Slurm

SHOW = "command: echo threads=$OMP_NUM_THREADS\n"


def test_a_job_may_use_one_thread_of_each_core(slurm: Slurm) -> None:
    slurm.rebuild(threads=2)
    for option in ("--hint=nomultithread", "--threads-per-core=1"):
        slurm.set_target(sbatch=[option])
        spec = SHOW + "roles: {worker: {replicas: 2, processes: 2}}"
        assert slurm.run(spec).values("threads") == ["1"] * 4
    spec = SHOW + "roles: {a: {resources: {cpu: 3}}, b: {}}"
    assert sorted(slurm.run(spec).values("threads")) == ["1", "3"]
    spec = SHOW + "framework: mpi\nroles: {worker: {replicas: 2, resources: {cpu: 4}}}"
    assert slurm.run(spec).values("threads") == ["4"] * 2
    refused = slurm.run(SHOW + "roles: {worker: {resources: {cpu: 5}}}", code=2)
    assert "the most on one node is 4 CPUs" in refused.err

    run = (slurm.covey.binary, "run", slurm.covey.job(SHOW))
    assert "threads=3" in slurm("salloc", "--cpus-per-task=3", "--hint=nomultithread", *run)
    assert "threads=8" in slurm("salloc", "--exclusive", *run)


def test_gpus_come_with_the_sites_cpus_and_memory_unless_the_job_states_them(slurm: Slurm) -> None:
    slurm.rebuild(
        settings="DefCpuPerGPU=2\nPartitionName=gpu Nodes=ALL DefCpuPerGPU=3 DefMemPerGPU=1000"
    )
    slurm.set_target(partition="gpu")
    for role, threads, expected in [
        ("processes: 2, resources: {gpu: 2}", ["3"] * 2, "cpu=6,mem=2000M"),
        ("resources: {gpu: 2, memory: 600Mi}", ["6"], "cpu=6,mem=600M"),
        ("resources: {gpu: 1, cpu: 1}", ["1"], "cpu=1,mem=1000M"),
        # The default would leave a process without a CPU.
        ("processes: 4, resources: {gpu: 1}", ["1"] * 4, "cpu=4,mem=1000M"),
    ]:
        assert slurm.run(f"{SHOW}roles: {{worker: {{{role}}}}}").values("threads") == threads
        assert slurm.granted()[-1] == expected

    slurm.set_target()
    spec = SHOW + "roles: {worker: {replicas: 3, processes: 2, resources: {gpu: 2}}}"
    assert slurm.run(spec).values("threads") == ["2"] * 6
    elastic = "{replicas: 2, processes: 2, elastic: {min: 1, max: 2}, resources: {gpu: 2}}"
    spec = f"{SHOW}framework: pytorch\nroles: {{worker: {elastic}}}"
    assert set(slurm.run(spec).values("threads")) == {"2"}
    slurm.set_target(sbatch=["--cpus-per-gpu=5"])
    spec = SHOW + "roles: {ps: {}, worker: {resources: {gpu: 1}}}"
    assert sorted(slurm.run(spec).values("threads")) == ["1", "5"]
    refused = slurm.run(SHOW + "roles: {worker: {resources: {gpu: 1, cpu: 2}}}", code=2)
    assert "asks for CPUs, and so do the roles' `resources`" in refused.err
