#include "targets/nodes/spool_relay.h"

#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include <algorithm>
#include "base/json.h"
#include "runtime/logs/log_printer.h"
#include "runtime/logs/log_reader.h"

namespace covey {
namespace {

// Passes the requests that a deputy leaves in the spool on to the supervisor.
class SpoolRelay {
 public:
  SpoolRelay(const Spool& spool, int supervisor, bool prints)
      : spool_(spool),
        supervisor_(supervisor),
        prints_(prints),
        earlier_requests_(spool.requests().size()),
        logs_({spool.dir()}, {.with_side_streams = true}),
        printer_({{STDOUT_FILENO}, {STDERR_FILENO}, {STDERR_FILENO}},
                 [](int fd, std::string_view text) { write_all(fd, text); }) {
    logs_.rewind_to(LogReader({spool.dir()}, {}).stop_at_present_end(), false);
  }

  void run(const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any pause;
    while (!stop.stop_requested()) {
      pass_requests();
      publish_logs();
      pause.wait_for(lock, stop, std::chrono::milliseconds(200), [] { return false; });
    }
    publish_logs();
    printer_.finish();
  }

 private:
  void pass_requests() {
    const std::vector<ControlRequest> requests = spool_.requests();
    std::string wire;
    const auto is_scale = [](const ControlRequest& one) {
      return std::holds_alternative<ScaleRequested>(one);
    };
    for (; passed_ < requests.size(); ++passed_) {
      const auto request = requests.begin() + static_cast<ptrdiff_t>(passed_);
      // Of what an earlier supervisor may have had, a stop still counts, and the latest size.
      const bool is_latest_size =
          is_scale(*request) && std::none_of(request + 1, requests.end(), is_scale);
      if (passed_ >= earlier_requests_ || is_stop(*request) || is_latest_size)
        append_frame(wire, encode_request(*request));
    }
    write_all(supervisor_, wire);
  }

  // NFS holds writes back for half a minute, unless the file's status is asked for.
  static void write_out(const std::string& path) {
    struct stat ignored{};
    stat(path.c_str(), &ignored);
  }

  void publish_logs() {
    std::set<std::string> written;
    const auto take = [&](const Output& source, std::string_view bytes, Instant at) {
      if (prints_) printer_.feed(source, bytes, at);
      written.insert(log_file_of(source));
    };
    while (logs_.read_some(take)) {
    }
    printer_.flush();
    for (const std::string& name : written) write_out(spool_.dir().logs() + "/" + name);
    if (!written.empty()) write_out(spool_.dir().logs() + "/index");
    write_out(spool_.dir().journal());
  }

  Spool spool_;
  int supervisor_;
  bool prints_;
  size_t earlier_requests_;
  size_t passed_ = 0;
  LogReader logs_;
  LogPrinter printer_;
};

}  // namespace

std::jthread start_spool_relay(const Spool& spool, int supervisor, bool prints) {
  return std::jthread([relay = std::make_shared<SpoolRelay>(spool, supervisor, prints)](
                          const std::stop_token& stop) { relay->run(stop); });
}

}  // namespace covey
