#include "cli/upload.h"

#include "base/json.h"
#include "system/archives/archive.h"
#include "system/os/progress_bar.h"

namespace covey {
namespace {

PackedArchive pack_with_progress(const Inventory& inventory) {
  ProgressBar bar("packing", inventory.bytes);
  return pack_archive(inventory, [&](int64_t done) { bar.show(done); });
}

}  // namespace

std::string upload_snapshot(ServerClient& server, const Inventory& inventory) {
  const PackedArchive archive = pack_with_progress(inventory);
  const std::string path = "/snapshots/" + archive.digest;
  try {
    server.call({"GET", path});
  } catch (const HttpError& error) {
    if (error.status() != 404) throw;
    ProgressBar bar("uploading", archive.size);
    server.call({.method = "PUT",
                 .target = path,
                 .body_file = archive.file.get(),
                 .on_progress = [&](int64_t done) { bar.show(done); }});
  }
  return archive.digest;
}

}  // namespace covey
