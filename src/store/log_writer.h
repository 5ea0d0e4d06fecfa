#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "os/fd.h"
#include "store/job_dir.h"
#include "store/log_index.h"
#include "store/metric_scanner.h"

namespace covey {

// The only writer of a job's logs and metrics. A file is made when its stream first has something
// to say.
class LogWriter {
 public:
  LogWriter(const JobDir& dir, const Strings& metric_patterns)
      : directory_(dir.logs()), scanner_(dir, metric_patterns) {}

  // Empty `bytes` ends the stream. False, with errno set, if they were not stored; the logs stay
  // whole, and a later call may succeed.
  bool append(const Output& source, std::string_view bytes, Instant at);

 private:
  struct File {
    Fd fd;
    uint64_t size = 0;
  };

  File open(const std::string& name) const;
  static bool append_whole(File& file, std::string_view bytes);

  std::string directory_;
  MetricScanner scanner_;
  File index_;
  File metrics_;
  std::unordered_map<std::string, File> files_;
};

}  // namespace covey
