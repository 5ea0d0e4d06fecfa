#include "runtime/journal/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/error.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/system.h"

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

Json last_line_of(std::string_view text) {
  text = trim(text);
  return parse_line(text.substr(text.rfind('\n') + 1));
}

Json event_line(const Event& event, Instant at) {
  Json line{{"at", at}};
  line.update(event_to_json(event));
  return line;
}

std::vector<Fd> directories_above_journal(const JobDir& dir) {
  std::vector<Fd> directories;
  for (const std::string& path : {dir.path, parent_of(dir.path)}) {
    if (Fd directory = try_open(path, O_RDONLY | O_DIRECTORY))
      directories.push_back(std::move(directory));
  }
  return directories;
}

bool sync_job_files(const Fd& journal, const std::vector<Fd>& directories) {
  // Some file systems have nothing to sync.
  const auto sync = [](const Fd& file) {
    return !file || fsync(file.get()) == 0 || errno == EINVAL;
  };
  // A submitted job has none.
  const Fd record(directories.empty()
                      ? -1
                      : openat(directories.front().get(), "job.json", O_RDONLY | O_CLOEXEC));
  // Begun now, so that one commit of the file system covers both files.
  if (record) sync_file_range(record.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  bool is_synced = sync(journal);
  is_synced = sync(record) && is_synced;
  for (const Fd& directory : directories) is_synced = sync(directory) && is_synced;
  return is_synced;
}

// A success whose supervisor never got to sync the job's files holds while the machine stays up.
void doubt_success_from_before_boot(const Charter& charter, JournalReading& reading) {
  State& state = reading.state;
  if (is_final(state.phase) || !state.verdict || state.verdict->phase != Phase::kSucceeded) return;
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  if (reading.last_event >= now() - std::chrono::seconds(uptime.tv_sec + 1)) return;
  const WindUpFailed doubt{"the machine stopped before their files were known to be on the disk",
                           true};
  state = state_after(charter, std::move(state), doubt, reading.last_event);
}

std::optional<State> final_state(std::string_view text) {
  const Json last = last_line_of(text);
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

void Journal::append(const Event& event, Instant at) { write_line(event_line(event, at)); }

void Journal::append_at_finish(const Event& event, Instant at) {
  unwritten_ += dump(event_line(event, at)) + "\n";
}

void Journal::open_directories(const JobDir& dir) {
  if (directories_.empty()) directories_ = directories_above_journal(dir);
}

bool Journal::sync() { return sync_job_files(fd_, directories_); }

bool Journal::finish(const State& state) {
  if (is_final(state.phase)) write_line({{"type", kFinalState}, {"state", state}});
  // Gives back what was reserved and not used.
  [[maybe_unused]] const int ignored =
      ftruncate(fd_.get(), static_cast<off_t>(file_size(fd_.get())));
  const bool is_saved = sync() && unwritten_.empty();
  // Another process may have the same open file, and the lock would last as long as that.
  struct flock lock{.l_type = F_UNLCK, .l_whence = SEEK_SET};
  fcntl(fd_.get(), F_OFD_SETLK, &lock);
  fd_.reset();
  directories_.clear();
  return is_saved;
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
    const bool was_abandoned = !supervised && !reading.complete && !exists(dir.deputy());
    if (was_abandoned) doubt_success_from_before_boot(charter, reading);
    const bool is_synced = reading.complete && !supervised;
    if (!is_synced && (is_final(reading.state.phase) || (was_abandoned && reading.state.verdict)))
      sync_job_files(file, directories_above_journal(dir));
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

bool journal_is_complete(const JobDir& dir) {
  const Json last = last_line_of(try_read_file(dir.journal()).value_or(""));
  return last.value("type", Json()) == kFinalState;
}

Replay replay_journal(const JobDir& dir, const Charter& charter) {
  JournalReading reading = read_journal(dir, charter);
  if (reading.complete || reading.supervised) return {std::move(reading.state)};
  const bool died = !is_final(reading.state.phase);
  Lifecycle lifecycle(charter, std::move(reading.state));
  lifecycle.apply(SupervisorLost{}, reading.last_event);
  try {
    Journal journal(dir);
    journal.open_directories(dir);
    if (died) journal.append(SupervisorLost{}, reading.last_event);
    journal.finish(lifecycle.state());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Another reader is doing the same, or the store is read-only.
  }
  return {lifecycle.state(), died};
}

}  // namespace covey
