#include "store/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "os/file.h"

namespace covey {
namespace {

constexpr const char* kFinalState = "final";
constexpr const char* kCheckpoint = "checkpoint";

// Set aside at the start, so that the outcome is recorded even if the job fills the disk.
constexpr off_t kReservedBytes = 256 << 10;

// An open file description's lock can be asked about without being taken, and survives a fork.
struct flock whole_file() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

bool has_writer(const Fd& journal) {
  struct flock lock = whole_file();
  // Where locks do not work, a job is better shown as running than ended by mistake.
  return fcntl(journal.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

Json parse_line(std::string_view line) {
  Json json = Json::parse(line, nullptr, false);
  return json.is_object() ? json : Json::object();
}

std::optional<State> final_state(std::string_view text) {
  text = trim(text);
  const Json last = parse_line(text.substr(text.rfind('\n') + 1));
  if (last.value("type", "") != kFinalState) return std::nullopt;
  return last.at("state").get<State>();
}

JournalReading apply_events(std::string_view text, const Charter& charter) {
  Lifecycle lifecycle(charter);
  Instant last;
  for (const std::string& line : split(text, '\n')) {
    const Json json = parse_line(line);
    if (json.value("type", "") == kCheckpoint)
      lifecycle = Lifecycle(charter, json.at("state").get<State>());
    const auto event = json.contains("at") ? event_from_json(json) : std::nullopt;
    if (!event) continue;
    last = json.at("at").get<Instant>();
    lifecycle.apply(*event, last);
  }
  return {.state = lifecycle.state(), .last_event = last};
}

}  // namespace

Journal::Journal(const JobDir& dir) : fd_(open_file(dir.journal(), O_WRONLY | O_APPEND | O_CREAT)) {
  struct flock lock = whole_file();
  if (fcntl(fd_.get(), F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES)) {
    throw Error(dir.journal() + " already has a writer");
  }
  const auto size = static_cast<off_t>(file_size(fd_.get()));
  if (size > 0) unwritten_ = "\n";  // Its last line may be cut short.
  fallocate(fd_.get(), FALLOC_FL_KEEP_SIZE, size, kReservedBytes);
}

bool Journal::checkpoint(const State& state) {
  write_line({{"type", kCheckpoint}, {"state", state}});
  return unwritten_.empty();
}

void Journal::append(const Event& event, Instant at) {
  Json line{{"at", at}};
  line.update(event_to_json(event));
  write_line(line);
}

void Journal::finish(const State& state) {
  if (is_final(state.phase)) write_line({{"type", kFinalState}, {"state", state}});
  // Gives back what was reserved and not used.
  [[maybe_unused]] const int ignored =
      ftruncate(fd_.get(), static_cast<off_t>(file_size(fd_.get())));
  fd_.reset();
}

void Journal::write_line(const Json& line) {
  unwritten_ += dump(line) + "\n";
  const ssize_t written = write(fd_.get(), unwritten_.data(), unwritten_.size());
  if (written > 0) unwritten_.erase(0, static_cast<size_t>(written));
}

JournalReading read_journal(const JobDir& dir, const Charter& charter) {
  const Fd file = open_file(dir.journal(), O_RDONLY);
  // In this order: once the writer is gone, the file holds all that it ever will.
  const bool supervised = has_writer(file);
  const std::string text = read_all(file.get());
  try {
    auto ended = final_state(text);
    JournalReading reading = ended ? JournalReading{.state = std::move(*ended), .complete = true}
                                   : apply_events(text, charter);
    reading.supervised = supervised;
    return reading;
  } catch (const Json::exception&) {
    throw Error(dir.journal() + " is damaged; `covey rm` removes the job");
  }
}

std::optional<JournalReading> try_read_journal(const JobDir& dir, const Charter& charter) {
  try {
    return read_journal(dir, charter);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Replay replay_journal(const JobDir& dir, const Charter& charter) {
  JournalReading reading = read_journal(dir, charter);
  if (reading.complete || reading.supervised) return {std::move(reading.state)};
  const bool died = !is_final(reading.state.phase);
  Lifecycle lifecycle(charter, std::move(reading.state));
  lifecycle.apply(SupervisorLost{}, reading.last_event);
  try {
    Journal journal(dir);
    if (died) journal.append(SupervisorLost{}, reading.last_event);
    journal.finish(lifecycle.state());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Another reader is doing the same, or the store is read-only.
  }
  return {lifecycle.state(), died};
}

}  // namespace covey
