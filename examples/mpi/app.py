"""Integrate 4 / (1 + x^2) over [0, 1], which is pi, with each rank taking a share."""

from mpi4py import MPI

INTERVALS = 100_000


def main() -> None:
    comm = MPI.COMM_WORLD
    rank, world = comm.Get_rank(), comm.Get_size()
    share = sum(4 / (1 + ((i + 0.5) / INTERVALS) ** 2) for i in range(rank, INTERVALS, world))
    pi = comm.allreduce(share) / INTERVALS
    total = comm.allreduce(rank + 1)
    # One write for the whole line, or mpirun may interleave it with another rank's.
    print(f"rank={rank} world={world} sum={total} pi={pi:.8f}\n", end="")


if __name__ == "__main__":
    main()
