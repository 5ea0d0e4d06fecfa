#include "pool/actor_logs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>

#include "base/error.h"
#include "system/os/file.h"

namespace covey::pool {
namespace {

constexpr time_t kKeptSeconds = time_t{7} * 24 * 3600;
// A log that reaches this starts anew, and the one before it is kept.
constexpr uint64_t kLargestLog = uint64_t{32} << 20U;

bool could_name_actor(const std::string& id) { return !id.empty() && only_alphanumeric_or(id, ""); }

}  // namespace

ActorLogs::ActorLogs(std::string directory) : directory_(std::move(directory)) {
  for (const std::string& name : list_directory(directory_)) {
    const std::string path = directory_ + "/" + name;
    struct stat facts{};
    if (stat(path.c_str(), &facts) == 0 && facts.st_mtime < time(nullptr) - kKeptSeconds) {
      unlink(path.c_str());
    }
  }
}

void ActorLogs::append(const std::string& actor, std::string_view text) const {
  if (text.empty() || !could_name_actor(actor)) return;
  const std::string path = directory_ + "/" + actor + ".log";
  try {
    if (!is_directory(directory_)) make_directories(directory_, 0700);
    const Fd file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
    write_all(file.get(), text);
    if (file_size(file.get()) >= kLargestLog) (void)rename(path.c_str(), (path + ".1").c_str());
  } catch (const Error&) {
    return;
  }
}

std::optional<std::string> ActorLogs::read(const std::string& actor, size_t lines) const {
  if (!could_name_actor(actor)) return std::nullopt;
  const std::string path = directory_ + "/" + actor + ".log";
  const std::string text =
      try_read_file(path + ".1").value_or("") + try_read_file(path).value_or("");
  if (text.empty()) return std::nullopt;
  size_t start = text.size() - 1;
  for (size_t found = 0; start > 0; --start) {
    if (text[start - 1] == '\n' && ++found == lines) break;
  }
  return text.substr(start);
}

}  // namespace covey::pool
