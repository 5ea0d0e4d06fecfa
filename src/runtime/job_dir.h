#pragma once

#include <string>

namespace covey {

// Where one job's files are. A supervisor needs nothing else of the store.
struct JobDir {
  std::string path;

  std::string record() const { return path + "/job.json"; }
  std::string journal() const { return path + "/journal"; }
  std::string control() const { return path + "/control"; }
  std::string code() const { return path + "/code"; }
  std::string logs() const { return path + "/logs"; }
  // There while the job may have anything on a cluster.
  std::string deputy() const { return path + "/files/deputy.json"; }
  // A link to what a new supervisor of a detached job needs; see store/revival.h.
  std::string order() const { return path + "/order"; }
  // Copies of other steps' outputs, on their way into its working directory.
  std::string inputs() const { return path + "/files/inputs"; }
  std::string files(int attempt) const { return path + "/files/" + std::to_string(attempt); }
};

}  // namespace covey
