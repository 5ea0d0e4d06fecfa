#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "cli/jobs.h"
#include "cli/terminal.h"
#include "runtime/protocol/frame.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Whoever waits for a job would rather sit out an upgrade of the server than be told of it.
constexpr Duration kOutagePatience = std::chrono::minutes(10);
constexpr Duration kLongPoll = std::chrono::seconds(30);

std::string job_path(const std::string& id) { return "/jobs/" + url_encode(id); }

template <typename Value>
std::string query_item(const char* name, const std::optional<Value>& value) {
  return value ? format("&{}={}", name, url_encode(format("{}", *value))) : "";
}

// Shows a stream of frames. What follows the last offset is held back, so that nothing is shown
// twice when the stream is taken up again from there.
class FrameFollower {
 public:
  explicit FrameFollower(const LogShowing& showing) : showing_(showing) {}

  void follow(ServerClient& client, const std::string& path) {
    for (;;) {
      FrameReader frames;
      held_.clear();
      try {
        client.stream(
            path + (offset_ ? query_item("offset", offset_) : query_item("tail", showing_.tail)),
            [&](std::string_view bytes) {
              if (frames.feed(bytes, [this](const Json& header, std::string_view payload) {
                    take(header, payload);
                  }))
                return;
              throw Error("the server's logs make no sense", kExitUnavailable);
            });
        break;
      } catch (const ConnectionError&) {
        if (!offset_) printer_.reset();
      }
    }
    if (printer_) printer_->finish();
  }

 private:
  struct Piece {
    Output source;
    std::string bytes;
    Instant at;
  };

  void take(const Json& header, std::string_view payload) {
    const std::string type = header.at("type");
    if (!printer_) {
      LogPrinter::Options options = showing_.options;
      options.lines_to_skip = header.value("skip", size_t{0});
      printer_.emplace(options, showing_.writer);
    }
    if (type == "piece")
      held_.push_back({header.at("source"), std::string(payload), header.at("at")});
    if (type != "offset") return;
    for (const Piece& piece : held_) printer_->feed(piece.source, piece.bytes, piece.at);
    held_.clear();
    printer_->flush();
    offset_ = header.at("offset").get<uint64_t>();
  }

  const LogShowing& showing_;
  std::optional<LogPrinter> printer_;
  std::optional<uint64_t> offset_;
  std::vector<Piece> held_;
};

class RemoteJobs final : public Jobs {
 public:
  explicit RemoteJobs(ServerClient client) : client_(std::move(client)) {}

  std::string resolve(const std::string& reference) override {
    if (reference.empty()) throw Error("there is no job ''");
    return status(reference).at("id");
  }
  Json status(const std::string& id) override { return client_.call({"GET", job_path(id)}); }
  Json ranking(const std::string& id, const Goal& by) override {
    return client_.call({"GET", format("{}?sort={}&descending={}", job_path(id),
                                       url_encode(by.metric), by.maximizes)});
  }
  Json why(const std::string& id) override { return client_.call({"GET", job_path(id) + "/why"}); }

  Json stacks(const std::string& id) override {
    return client_.call({"POST", job_path(id) + "/stacks"});
  }

  void export_metrics(const std::string& id, MetricFormat form) override {
    client_.stream(format("{}/metrics?format={}", job_path(id), name_of(form)), print_data);
  }

  Json scale(const std::string& id, const std::string& role, int replicas) override {
    const std::string named = role.empty() ? "" : "&role=" + url_encode(role);
    return client_.call({"POST", format("{}/scale?replicas={}{}", job_path(id), replicas, named)});
  }

  void list(const JobQuery& query, int expected,
            const std::function<bool(const Json&)>& visit) override {
    std::string path = format("/jobs?limit={}", std::min(expected, 999) + 1) +
                       query_item("name", query.name) + query_item("owner", query.owner) +
                       query_item("queue", query.queue) + query_item("group", query.group);
    if (query.phase) path += format("&state={}", name_of(*query.phase));
    for (const auto& [key, value] : query.labels) path += "&label=" + url_encode(key + "=" + value);
    std::optional<std::string> cursor;
    do {
      const Json page = client_.call({"GET", path + query_item("cursor", cursor)});
      if (!std::ranges::all_of(page.at("jobs"), visit)) return;
      page.at("nextCursor").get_to(cursor);
    } while (cursor);
  }

  void show_logs(const std::string& id, const LogShowing& showing) override {
    const LogFilter& filter = showing.filter;
    client_.set_patience(kOutagePatience);
    FrameFollower(showing).follow(
        client_, format("{}/logs?format=frames&follow={}", job_path(id), showing.follow) +
                     query_item("role", filter.role) + query_item("replica", filter.replica) +
                     query_item("rank", filter.rank) + query_item("attempt", filter.attempt));
  }

  Json await_end(const std::string& id, std::optional<Instant> deadline) override {
    for (;;) {
      const Duration left =
          deadline ? std::max(*deadline - now(), Duration::zero()) : kOutagePatience;
      client_.set_patience(std::min(left, kOutagePatience));
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::min(left, kLongPoll));
      Json job = client_.call({"GET", format("{}?wait={}ms", job_path(id), wait.count())});
      if (is_final(phase_of(job)) || (deadline && now() >= *deadline)) return job;
    }
  }

  void begin_cancel(const std::string& id, bool force) override {
    client_.call({"POST", format("{}/cancel?force={}", job_path(id), force)});
  }

  Strings fetch_files(const std::string& id, const FileRequest& request,
                      const std::string& directory) override {
    constexpr size_t kMostRemarkBytes = size_t{64} << 10U;
    const std::string path =
        format("{}/{}?path={}", job_path(id), name_of(request.area), url_encode(request.path));
    std::string tail;  // What follows the archive, which ends with NULs.
    try {
      receive_files(
          [&](const ByteSink& sink) {
            client_.stream(path, [&](std::string_view bytes) {
              sink(bytes);
              const size_t last = bytes.rfind('\0');
              if (last != std::string_view::npos) tail.clear();
              if (tail.size() < kMostRemarkBytes) tail += bytes.substr(last + 1);
            });
          },
          directory);
    } catch (const HttpError& error) {
      if (error.status() != 404) throw;
      throw NoSuchPath(error.what());
    } catch (const ConnectionError& error) {
      throw Error(format("the copy broke off, and nothing was changed: {}", error.what()),
                  kExitUnavailable);
    }
    if (tail.empty()) return {};
    const Json remarks = Json::parse(tail, nullptr, false);
    return remarks.is_array() ? remarks.get<Strings>()
                              : Strings{"many files cannot be read, and were not copied"};
  }

  std::string remove(const std::string& id, bool force, bool with_output) override {
    return client_
        .call({"DELETE", format("{}?force={}&output={}", job_path(id), force, with_output)})
        .value("remark", "");
  }

  ServerClient& server() override { return client_; }

 private:
  ServerClient client_;
};

}  // namespace

std::unique_ptr<Jobs> open_remote_jobs(ServerClient client) {
  return std::make_unique<RemoteJobs>(std::move(client));
}

}  // namespace covey
