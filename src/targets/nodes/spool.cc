#include "targets/nodes/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/json.h"
#include "runtime/agent/credentials.h"
#include "runtime/agent/masker.h"
#include "runtime/journal/journal.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

void Spool::create(const State& state) const {
  make_directories(path, 0700);
  // NFS remembers for a while that a file was not there, so these are there from the start.
  for (const std::string& file : {path + "/requests", output()})
    open_file(file, O_WRONLY | O_CREAT);
  make_directories(dir().logs(), 0700);
  open_file(dir().logs() + "/index", O_WRONLY | O_CREAT);
  if (!Journal(open_file(dir().journal(), O_WRONLY | O_CREAT)).checkpoint(state))
    throw_errno("cannot write " + dir().journal());
}

bool Spool::claim(const std::string& asker) const {
  const std::string link = path + "/claim";
  if (symlink(asker.c_str(), link.c_str()) != 0 && errno != EEXIST)
    throw_errno("cannot write to " + path);
  return claimant() == asker;
}

std::string Spool::claimant() const {
  const std::string job = try_read_link(path + "/claim").value_or("");
  return parse_integer(job) ? job : "";
}

void Spool::add_request(const ControlRequest& request) const {
  write_all(try_open(path + "/requests", O_WRONLY | O_APPEND).get(),
            dump(encode_request(request)) + "\n");
}

std::vector<ControlRequest> Spool::requests() const {
  std::vector<ControlRequest> found;
  for (const std::string& line : split(try_read_file(path + "/requests").value_or(""), '\n')) {
    const Json json = Json::parse(line, nullptr, false);
    if (auto request = json.contains("type") ? decode_request(json) : std::nullopt)
      found.push_back(std::move(*request));
  }
  return found;
}

std::optional<ControlRequest> Spool::stop_request() const {
  std::optional<ControlRequest> stop;
  for (const ControlRequest& request : requests()) {
    if (std::holds_alternative<CancelRequested>(request)) return request;
    const auto* suspend = std::get_if<SuspendRequested>(&request);
    if (suspend != nullptr && (!stop || !suspend->requeue)) stop = request;
  }
  return stop;
}

std::string Spool::take_output(const Strings& secret_values) const {
  constexpr uint64_t kMostKept = uint64_t{1} << 20U;
  const Fd file = try_open(output(), O_RDWR);
  if (!file) return "";
  const uint64_t skipped = file_size(file.get()) - std::min(file_size(file.get()), kMostKept);
  std::string raw;
  read_at(file.get(), skipped, kMostKept, raw);
  if (skipped > 0) raw.erase(0, raw.find('\n'));
  [[maybe_unused]] const int ignored = ftruncate(file.get(), 0);
  Strings values = credentials_in_variables(current_environment());
  values.insert(values.end(), secret_values.begin(), secret_values.end());
  return std::string(trim(mask_secrets(raw, forms_of_secrets(values))));
}

}  // namespace covey
