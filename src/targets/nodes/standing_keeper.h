#pragma once

// A keeper that is started before its supervisor, and that no command or connection holds up.
//
// A watchdog ends it, with all that it has started, once the supervisor has sent no `beat` for the
// hold time. So a node that is cut off stops by itself. The watchdog also holds the job's GPUs.
// A visitor of type `dismiss` ends the keeper, and with `clears` removes the job's directory.

#include "targets/nodes/keeper.h"
#include "targets/nodes/node_dir.h"

namespace covey {

struct StandingOrder {
  std::string key;
  Duration hold_time{};
  int gpus = 0;  // To be claimed at once. The report has those that it got.
  std::string holder;
};

// It needs no beat until the descriptor is closed. This process must have no threads. Throws Error.
std::pair<KeeperReport, Fd> start_standing_keeper(const NodeDir& dir, const StandingOrder& order);

bool has_standing_keeper(const NodeDir& dir);
// Waits until nothing of it is left.
void stop_standing_keeper(const NodeDir& dir);

void to_json(Json& json, const StandingOrder& value);
void from_json(const Json& json, StandingOrder& value);

}  // namespace covey
