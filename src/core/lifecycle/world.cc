#include "core/lifecycle/world.h"

#include "base/format.h"

namespace covey {
namespace {

std::string advice_on_world_of_one(const Membership& member) {
  if (member.library == "mpi4py" && member.told_size > 1) {
    return "start it with the mpirun of the MPI that mpi4py was built for, as in `plugins: {mpi: "
           "{mpirun: PATH}}`; `python -m mpi4py --mpi-lib-version` names that MPI";
  }
  std::string remedy = "take the rank and the world size from the environment";
  if (member.library == "mpi4py") remedy = "give the job `framework: mpi` (-f mpi)";
  if (member.library == "Lightning") remedy = "leave out `devices`, or make it the job's -n";
  if (member.library == "Accelerate") remedy = "give the job `framework: pytorch` (-f pytorch)";
  return remedy +
         "; if each process is meant to work alone, use `framework: none`, or put COVEY_PROBE=off "
         "before that one step";
}

}  // namespace

bool is_held_to_plan(const WorldPlan& plan, const Membership& member) {
  return plan.size > 1 && !member.is_vouched_for;
}

std::optional<Failure> objection_to(const WorldPlan& plan, const Membership& member) {
  const bool is_held = is_held_to_plan(plan, member);
  const int wanted = is_held ? plan.size : member.told_size;
  const bool may_differ = plan.is_open() && (member.is_launched || plan.is_per_replica);
  const bool fits = is_held ? member.size == wanted || (may_differ && member.size >= plan.nodes)
                            : member.size > 1;
  const bool is_left_alone = member.size == 1 && member.is_launched && member.told_size > 1;
  if (wanted <= 1 || (fits && !is_left_alone)) return std::nullopt;
  if (member.size == 1) {
    return Failure{.cause = Cause::kWrongWorld,
                   .detail = format("{} gave it a world of one, so it would train alone and not "
                                    "as one of {}",
                                    member.library, wanted),
                   .advice = advice_on_world_of_one(member)};
  }
  return Failure{
      .cause = Cause::kWrongWorld,
      .detail = format("{} gave it a world of {}, and the job has {}", member.library, member.size,
                       counted(wanted, "rank")),
      .advice = format("have the script take its world size from the environment, or give the job "
                       "{} ranks; if the script starts processes itself, give its role `launch: "
                       "perReplica`",
                       member.size)};
}

Failure peer_never_came() {
  return {.cause = Cause::kWrongWorld,
          .detail = "it waits for a rank whose command has ended without joining",
          .advice =
              "have every rank take that step, or put `env -u RANK -u LOCAL_RANK -u "
              "WORLD_SIZE` before a step that one rank takes alone"};
}

Failure rank_taken_twice(const std::string& library, int rank, const std::string& other) {
  return {.cause = Cause::kWrongWorld,
          .detail = format("it is rank {} to {}, and so is {}", rank, library, other),
          .advice =
              "have the script take its rank from the environment; one that starts a world "
              "of its own, with mp.spawn or mpirun, needs a job of one replica"};
}

}  // namespace covey
