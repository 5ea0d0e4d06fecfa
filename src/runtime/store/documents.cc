#include "runtime/store/documents.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/diagnostics.h"
#include "system/os/file.h"

namespace covey {

std::optional<Json> Documents::get(const std::string& name) {
  const auto rows =
      database_.run("SELECT body FROM documents WHERE kind = ? AND name = ?", {kind_, name});
  return rows.empty() ? std::nullopt : std::optional(Json::parse(rows.front().front()));
}

std::vector<std::pair<std::string, Json>> Documents::all() {
  std::vector<std::pair<std::string, Json>> found;
  database_.each_row("SELECT name, body FROM documents WHERE kind = ? ORDER BY name", {kind_},
                     [&](const Strings& row) { found.emplace_back(row[0], Json::parse(row[1])); });
  return found;
}

void Documents::put(const std::string& name, const Json& body) {
  database_.run("REPLACE INTO documents VALUES (?, ?, ?)", {kind_, name, dump(body)});
}

void Documents::remove(const std::string& name) {
  database_.run("DELETE FROM documents WHERE kind = ? AND name = ?", {kind_, name});
}

// SQLite syncs the database before it reuses or removes the log, so the log is all there is to do.
void sync_job_table(const std::string& home) {
  const std::string path = home + "/server.db-wal";
  const Fd log = try_open(path, O_RDONLY);
  if (log ? fdatasync(log.get()) == 0 : errno == ENOENT) return;
  throw DatabaseError(format("cannot write {}: {}", path, error_text(errno)), errno == ENOSPC);
}

void check_plain_name(std::string_view what, const std::string& name) {
  constexpr size_t kLongest = 63;
  if (!name.empty() && name.size() <= kLongest && is_word_character(name.front()) &&
      only_alphanumeric_or(name, "-_.@")) {
    return;
  }
  throw Error(format("{} cannot name a {}; use up to 63 letters, digits, '-', '_', '.' and '@'",
                     quote(name), what));
}

}  // namespace covey
