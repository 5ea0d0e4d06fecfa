#include "targets/slurm/shared_queue.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "system/os/file.h"
#include "system/os/process.h"

namespace covey {
namespace {

// Locked. Empty if someone else has taken the place, and then each deputy asks for itself.
Fd open_shared_list(const SlurmClient& client) {
  const std::string directory = format("/tmp/covey-squeue-{}", geteuid());
  mkdir(directory.c_str(), 0700);
  struct stat status{};
  if (lstat(directory.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      status.st_mode % 01000 != 0700 || !S_ISDIR(status.st_mode)) {
    return {};
  }
  const std::string cluster = join(
      Strings{find_program("squeue", client.path).value_or(""), client.conf, client.conf_server},
      "\n");
  Fd file = try_open(directory + "/" + sha256_of(cluster).substr(0, 16), O_RDWR | O_CREAT);
  return file && flock(file.get(), LOCK_EX) == 0 ? std::move(file) : Fd();
}

Json ask_squeue(const SlurmClient& client, Instant at) {
  Json list{{"asked", at}};
  try {
    list["text"] = client.run({"squeue", "--noheader", "--all", "--states=all",
                               format("--user={}", geteuid()), kQueueFormat});
  } catch (const SlurmError& error) {
    list["problem"] = error.what();
  }
  return list;
}

}  // namespace

Instant shared_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

QueueView look_at_queue(const SlurmClient& client, Duration interval) {
  const Fd shared = open_shared_list(client);
  Json list = Json::parse(shared ? read_all(shared.get()) : "", nullptr, false);
  const Instant at = shared_now();
  const Instant last = list.is_object() ? list.value("asked", Instant()) : Instant();
  if (at - last >= interval || last > at) {
    list = ask_squeue(client, at);
    if (shared && ftruncate(shared.get(), 0) == 0 && lseek(shared.get(), 0, SEEK_SET) == 0)
      write_all(shared.get(), dump(list));
  }
  return {list.at("asked").get<Instant>(), parse_queue(list.value("text", "")),
          list.value("problem", "")};
}

}  // namespace covey
