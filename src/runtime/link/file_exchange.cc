#include "runtime/link/file_exchange.h"

#include <algorithm>
#include <iterator>

#include "system/http/connection.h"

namespace covey {

void FileExchange::add(FarDirectory there, const std::string& here,
                       std::function<FileList()> list) {
  if (!list) list = [here] { return list_files(here); };
  auto collection =
      std::make_shared<Collection>(here, std::move(list), there.scope == Scope::kWorkdir);
  pairs_.emplace_back(std::move(there), std::move(collection));
}

FileExchange FileExchange::redirected(std::span<const FarDirectory> there) const {
  FileExchange other = *this;
  for (size_t index = 0; index < there.size(); ++index) other.pairs_.at(index).first = there[index];
  return other;
}

void FileExchange::keep_notes_in(const std::string& directory) const {
  for (const auto& [there, collection] : pairs_)
    collection->keep_notes_at(directory + there.path.substr(there.path.rfind('/')) + ".writers");
}

void FileExchange::hold_saves(const std::string& notes_directory) const {
  for (const auto& [there, collection] : pairs_)
    collection->hold_saves(notes_directory + there.path.substr(there.path.rfind('/')) + ".held");
}

void FileExchange::await(const Contributor& who) const {
  for (const auto& [there, collection] : pairs_) collection->await(who);
}

void FileExchange::forget_writer(const Contributor& who) const {
  for (const auto& [there, collection] : pairs_) collection->forget_writer(who);
}

bool FileExchange::is_holding() const {
  return std::ranges::any_of(pairs_, [](const auto& pair) { return pair.second->is_holding(); });
}

void FileExchange::end_attempt() const {
  for (const auto& [there, collection] : pairs_) collection->end_attempt();
}

Strings FileExchange::release() const {
  Strings remarks;
  for (const auto& [there, collection] : pairs_)
    std::ranges::move(collection->release(), std::back_inserter(remarks));
  return remarks;
}

void FileExchange::rewind(const Fd& gate) const {
  for (const auto& [there, collection] : pairs_) rewind_changes(gate, there);
}

Strings FileExchange::deliver(const Fd& gate, const Contributor& who, bool is_new) const {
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

void FileExchange::update(const Fd& gate, const Contributor& who, bool is_new) const {
  for (const auto& [there, collection] : pairs_) {
    const Strings deleted = collection->deleted_for(who);
    const FileList files = collection->files_for(who, is_new);
    if (!files.entries.empty() || !deleted.empty()) update_files(gate, files, deleted, there);
  }
}

Strings FileExchange::collect(const Fd& gate, const Contributor& who, Writers writers) const {
  Strings remarks;
  for (const auto& [there, collection] : pairs_) {
    std::ranges::move(collect_changes(gate, there, writers, *collection, who),
                      std::back_inserter(remarks));
  }
  return remarks;
}

Strings FileExchange::collect(const Dial& dial, const Contributor& who, Writers writers) const {
  if (writers == Writers::kRunning) return collect(dial(), who, writers);
  Strings remarks;
  if (!empty()) with_gate(dial, [&](const Fd& gate) { remarks = collect(gate, who, writers); });
  return remarks;
}

Duration next_collection_pause(Duration last_pause, Duration last_collection) {
  using namespace std::chrono_literals;
  return std::max(std::clamp<Duration>(2 * last_pause, 2s, 30s), 10 * last_collection);
}

}  // namespace covey
