#include "targets/remote/shipment.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <unordered_map>
#include <unordered_set>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/utf8.h"
#include "runtime/link/wire.h"
#include "runtime/results/file_list.h"
#include "system/archives/archive.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

struct ShippedEntry {
  std::string path;
  std::string digest;  // Of a file.
  std::string target;  // Of a link.
  uint64_t size = 0;
  bool executable = false;
};
COVEY_JSON_MEMBERS(ShippedEntry, path, digest, target, size, executable)

// False if the object is missing, or was cut short by a crash.
bool copy_object(const Fd& object, const ShippedEntry& entry, const std::string& directory) {
  if (!object || file_size(object.get()) != entry.size) return false;
  const std::string path = directory + "/" + entry.path;
  Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, entry.executable ? 0777 : 0666);
  for (off_t at = 0; std::cmp_less(at, entry.size);) {
    if (sendfile(file.get(), object.get(), &at, entry.size) <= 0)
      throw_errno("cannot write " + printable(path));
  }
  if (close(file.release()) != 0) throw_errno("cannot write " + printable(path));
  return true;
}

using Missing = std::unordered_map<std::string, std::vector<const ShippedEntry*>>;

// The sender listens only once it has sent everything, so after a failure the rest is dropped.
void receive_objects(const std::string& objects, const std::string& directory,
                     const Missing& missing, int input) {
  const std::string draft = format("{}/{}.tmp", objects, random_hex(6));
  std::string problem;
  Fd object;
  for (std::string piece;;) {
    const Json header = read_frame(input, &piece);
    if (header.contains("done")) break;
    try {
      if (!problem.empty()) continue;
      if (!object) object = open_file(draft, O_RDWR | O_CREAT | O_TRUNC);
      if (!write_all(object.get(), piece)) throw_errno("cannot write to " + objects);
      const std::string digest = header.value("ends", "");
      if (digest.empty()) continue;
      for (const ShippedEntry* entry : missing.at(digest)) {
        if (!copy_object(object, *entry, directory)) throw Error("the code arrived damaged");
      }
      if (rename(draft.c_str(), format("{}/{}", objects, digest).c_str()) != 0)
        throw_errno("cannot write to " + objects);
      object.reset();
    } catch (const Error& error) {
      problem = error.what();
    }
  }
  unlink(draft.c_str());
  if (!problem.empty()) throw Error(problem);
}

}  // namespace

Shipment::Shipment(const Inventory& inventory, const std::string& project)
    : archive_(pack_archive(inventory, {}).file),
      bytes_(inventory.bytes),
      project_(sha256_of(host_name() + ":" + project).substr(0, 16)) {
  // From the archive, since the user may be editing the files.
  std::unordered_map<std::string, std::pair<std::string, uint64_t>> contents;
  std::optional<Sha256> hash;
  read_archived_files(archive(), [&](const std::string& path, std::string_view piece) {
    if (!hash) hash.emplace();
    hash->add(piece);
    contents[path].second += piece.size();
    if (!piece.empty()) return;
    contents[path].first = hash->finish();
    hash.reset();
  });
  Json entries = Json::array();
  for (const Inventory::Entry& entry : inventory.entries) {
    const auto& [digest, size] = contents[entry.path];
    if (entry.kind == Inventory::Kind::kFile && digest.empty()) continue;  // It has gone.
    entries.push_back(ShippedEntry{entry.path, digest, entry.target, size, entry.executable});
    if (!digest.empty()) files_.try_emplace(digest, entry.path, size);
  }
  Json::to_msgpack(entries, manifest_);
}

Shipment::Sent Shipment::send(Session& session, Attendant& attendant) const {
  const Json answer = session.ask({{"type", "code"}, {"project", project_}}, manifest_);
  Sent sent;
  std::unordered_map<std::string, std::string> wanted;
  for (const std::string& digest : answer.value("missing", Strings())) {
    const auto& [path, size] = files_.at(digest);
    wanted[path] = digest;
    sent = {sent.files + 1, sent.bytes + size};
  }
  if (wanted.empty()) return sent;
  attendant.expect_upload(sent.bytes);
  // Anew, for a position of its own.
  const Fd file = open_file(format("/proc/self/fd/{}", archive()), O_RDONLY);
  read_archived_files(file.get(), [&](const std::string& path, std::string_view piece) {
    const auto found = wanted.find(path);
    if (found == wanted.end()) return;
    session.tell(piece.empty() ? Json{{"ends", found->second}} : Json::object(), piece);
    attendant.note_upload(std::ssize(piece));
  });
  session.ask({{"done", true}});
  return sent;
}

void receive_shipment(const std::string& root, const std::string& directory,
                      const std::string& project, const std::string& manifest, int input,
                      const std::function<void(const Strings& missing)>& ask) {
  const std::string objects = root + "/objects";
  for (const std::string& path : {objects, root + "/snapshots"}) make_directories(path, 0700);
  const auto entries = Json::from_msgpack(manifest).get<std::vector<ShippedEntry>>();
  std::string digests;
  for (const ShippedEntry& entry : entries)
    digests += entry.digest.empty() ? "" : entry.digest + "\n";
  write_file(format("{}/snapshots/{}", root, project), digests);
  // Copying comes first, so an object that another run clears away meanwhile is merely sent again.
  Missing missing;
  for (const ShippedEntry& entry : entries) {
    const std::string path = directory + "/" + entry.path;
    if (!entry.target.empty()) {
      if (symlink(entry.target.c_str(), path.c_str()) != 0)
        throw_errno("cannot write " + printable(path));
    } else if (entry.digest.empty()) {
      make_directories(path);
    } else if (!copy_object(try_open(objects + "/" + entry.digest, O_RDONLY), entry, directory)) {
      missing[entry.digest].push_back(&entry);
    }
  }
  if (missing.empty()) return;
  Strings wanted;
  for (const auto& [digest, users] : missing) wanted.push_back(digest);
  ask(wanted);
  receive_objects(objects, directory, missing, input);
}

void clear_old_objects(const std::string& root) {
  const auto age_of = [](const std::string& path) {
    return std::chrono::seconds(time(nullptr) - stamp_of(path).modified / 1'000'000'000);
  };
  const Strings objects = list_directory(root + "/objects");
  std::unordered_set<std::string> used;
  for (const std::string& project : list_directory(root + "/snapshots")) {
    const std::string path = format("{}/snapshots/{}", root, project);
    if (age_of(path) > std::chrono::weeks(1)) unlink(path.c_str());
    for (std::string& digest : split(try_read_file(path).value_or(""), '\n'))
      used.insert(std::move(digest));
  }
  for (const std::string& name : objects) {
    const std::string path = format("{}/objects/{}", root, name);
    if (!used.contains(name) && (is_sha256(name) || age_of(path) > std::chrono::days(1)))
      unlink(path.c_str());
  }
}

}  // namespace covey
