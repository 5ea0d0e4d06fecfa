#include "runtime/link/feed.h"

#include <fcntl.h>
#include <poll.h>

#include "base/backoff.h"
#include "base/json.h"
#include "runtime/link/wire.h"
#include "runtime/logs/log_reader.h"
#include "runtime/protocol/control_messages.h"
#include "system/os/file.h"
#include "system/os/socket.h"

namespace covey {

COVEY_JSON_MEMBERS(FeedPlace, journal, logs, output)

Feed::Feed(JobDir dir, FeedPlace from) : dir_(std::move(dir)), place_(from) {}

bool Feed::send_news(const Sink& sink) {
  if (is_over_) return false;
  // In this order, so that no end is told before the output that came before it.
  const auto ending = try_read_file(dir_.path + "/over");
  std::string lines;
  // Opened anew each time, which on NFS is what shows another machine's writes.
  if (const Fd journal = try_open(dir_.journal(), O_RDONLY))
    read_at(journal.get(), place_.journal,
            file_size(journal.get()) - std::min(place_.journal, file_size(journal.get())), lines);
  lines.resize(lines.rfind('\n') + 1);
  LogReader logs({dir_}, {.with_side_streams = true});
  logs.rewind_to(place_.logs, false);
  logs.set_output_passed(place_.output);
  logs.stop_at_present_end();

  const FeedPlace before = place_;
  const auto commit = [&] { sink({{"type", "place"}, {"place", place_}}, {}); };
  const auto send_output = [&](const Output& source, std::string_view bytes, Instant at) {
    sink({{"type", "output"}, {"source", source}, {"at", at}}, bytes);
  };
  const auto send_gap = [&](const LogGap& gap) { sink({{"type", "gap"}, {"gap", gap}}, {}); };
  while (logs.read_some(send_output, send_gap)) {
    place_.output = logs.output_passed();
    place_.logs = logs.position();
    commit();
  }
  for (const std::string& line : split(lines, '\n')) {
    if (!line.empty()) sink({{"type", "event"}}, line);
  }
  place_.journal += lines.size();
  if (!lines.empty()) commit();
  is_over_ = ending.has_value();
  if (is_over_) {
    sink({{"type", "over"}}, *ending);
  } else if (!std::exchange(was_current_, true)) {
    sink({{"type", "current"}}, {});
  }
  return place_.journal != before.journal || place_.logs != before.logs;
}

void mark_feed_over(const JobDir& dir, const State& state) {
  write_file(dir.path + "/over", dump(state));
}

bool is_feed_over(const JobDir& dir) { return exists(dir.path + "/over"); }

void serve_feed(const Fd& visitor, const Json& request, const JobDir& dir) {
  using std::chrono::milliseconds;
  Feed feed(dir, request.at("from").get<FeedPlace>());
  std::vector<Json> requests;
  std::vector<Json> stops;
  Fd supervisor;
  pollfd wanted{visitor.get(), POLLIN, 0};
  for (Backoff pause(milliseconds(1), milliseconds(40), 1.25); !feed.is_over();) {
    const bool had_news = feed.send_news([&](const Json& header, std::string_view payload) {
      send_frame(visitor.get(), header, payload);
    });
    if (had_news) pause.reset();
    if (poll(&wanted, 1, static_cast<int>(pause.next() / milliseconds(1))) > 0)
      requests.push_back(read_frame(visitor.get()));
    if (!requests.empty() && !supervisor) supervisor = try_connect(dir.control());
    if (!supervisor) continue;
    // If that supervisor has died, the next one hears of any stop again.
    if (pollfd gone{supervisor.get(), POLLRDHUP, 0}; poll(&gone, 1, 0) > 0) {
      supervisor.reset();
      requests.insert(requests.begin(), stops.begin(), stops.end());
      stops.clear();
      continue;
    }
    std::string wire;
    for (const Json& next : std::exchange(requests, {})) {
      append_frame(wire, next);
      if (const auto decoded = decode_request(next); decoded && is_stop(*decoded))
        stops.push_back(next);
    }
    write_all(supervisor.get(), wire);
  }
  read_pieces(visitor.get(), [](std::string_view) {});
}

}  // namespace covey
