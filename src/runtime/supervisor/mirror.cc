#include "runtime/supervisor/mirror.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json.h"
#include "system/os/file.h"

namespace covey {

Mirror::Mirror(Deputy& deputy, bool is_new)
    : deputy_(deputy),
      bookmark_(
          open_file(deputy.dir().deputy() + ".place", O_RDWR | O_CREAT | (is_new ? O_TRUNC : 0))) {
  const Json stored = Json::parse(read_all(bookmark_.get()), nullptr, false);
  if (stored.is_object()) place_ = stored.get<FeedPlace>();
}

FeedPlace Mirror::restart() {
  pieces_.clear();
  events_.clear();
  return place_;
}

void Mirror::take(const Json& header, std::string_view payload) {
  const std::string type = header.value("type", "");
  if (type == "output") {
    pieces_.push_back(
        {header.at("source").get<Output>(), std::string(payload), header.at("at").get<Instant>()});
  } else if (type == "gap") {
    pieces_.push_back({.gap = header.at("gap").get<LogGap>()});
  } else if (type == "event") {
    events_.emplace_back(payload);
  } else if (type == "place") {
    place_ = header.at("place").get<FeedPlace>();
    commit();
  } else if (type == "current") {
    deputy_.mark_current();
  } else if (type == "over") {
    ending_ = Json::parse(payload).get<State>();
  }
}

void Mirror::commit() {
  for (const Piece& piece : std::exchange(pieces_, {})) {
    if (piece.gap) {
      deputy_.store_gap(*piece.gap);
      continue;
    }
    // It names a file here, and comes from a machine that runs the job's own code.
    const ProcessId& id = piece.source.id;
    const std::string process = is_side_stream(piece.source) ? "" : id.process;
    if (is_remark(piece.source) || only_alphanumeric_or(id.role + process, "-_"))
      deputy_.store(piece.source, piece.bytes, piece.at);
  }
  for (const std::string& line : std::exchange(events_, {})) {
    const Json json = Json::parse(line, nullptr, false);
    const auto event = json.contains("at") ? event_from_json(json) : std::nullopt;
    if (event) deputy_.replay(*event, json["at"].get<Instant>());
  }
  // Its numbers only grow, so the new text covers the old.
  const std::string text = dump(place_);
  [[maybe_unused]] const ssize_t ignored = pwrite(bookmark_.get(), text.data(), text.size(), 0);
}

}  // namespace covey
