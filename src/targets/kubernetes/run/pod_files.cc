#include "targets/kubernetes/run/pod_files.h"

#include <algorithm>
#include <iterator>

#include "system/http/connection.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

FarDirectory pod_workdir(const Job& job) {
  Strings starts{job.workdir};
  for (const Role& role : job.roles) starts.push_back(role.workdir);
  std::erase_if(starts, [](const std::string& path) { return !path.starts_with('/'); });
  for (std::string& path : starts) path.resize(path.find_last_not_of('/') + 1);
  std::erase(starts, "");
  return {kPodCode,
          Scope::kWorkdir,
          {"agent", "code", "code.baseline", "code.baseline.first", "code.baseline-of-container",
           "code.baseline-of-container.first", "key", "output", "output.baseline",
           "output.baseline.first", "pid", "python"},
          std::move(starts)};
}

void PodFiles::add(FarDirectory there, const std::string& here, std::function<FileList()> list) {
  if (!list) list = [here] { return list_files(here); };
  pairs_.emplace_back(std::move(there), std::make_shared<Collection>(here, std::move(list)));
}

void PodFiles::keep_notes_in(const std::string& directory) const {
  for (const auto& [there, collection] : pairs_)
    collection->keep_notes_at(directory + there.path.substr(there.path.rfind('/')) + ".writers");
}

void PodFiles::rewind(const Fd& gate) const {
  for (const auto& [there, collection] : pairs_) rewind_changes(gate, there);
}

Strings PodFiles::deliver(const Fd& gate, const Contributor& who, bool is_new) const {
  Strings remarks;
  for (const auto& [there, collection] : pairs_) {
    try {
      std::ranges::move(put_files(gate, collection->files_for(who, is_new), there),
                        std::back_inserter(remarks));
    } catch (const ConnectionError&) {
      throw;
    } catch (const Error& error) {
      throw UndeliverableFiles(error.what());
    }
  }
  return remarks;
}

Strings PodFiles::collect(const Dial& dial, const Contributor& who, Writers writers) const {
  Strings remarks;
  size_t done = 0;
  const auto work = [&](const Fd& gate) {
    for (; done < pairs_.size(); ++done) {
      const auto& [there, collection] = pairs_[done];
      std::ranges::move(collect_changes(gate, there, writers, *collection, who),
                        std::back_inserter(remarks));
    }
  };
  if (writers == Writers::kRunning) {
    work(dial());
  } else if (!empty()) {
    with_gate(dial, work);
  }
  return remarks;
}

Duration next_collection_pause(Duration last_pause, Duration last_collection) {
  using namespace std::chrono_literals;
  return std::max(std::clamp<Duration>(2 * last_pause, 2s, 30s), 10 * last_collection);
}

}  // namespace covey
