#include "remote/parcels.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "http/connection.h"
#include "os/file.h"
#include "os/system.h"
#include "remote/wire.h"
#include "snapshot/archive.h"

namespace covey {
namespace {

namespace fs = std::filesystem;

constexpr size_t kParcelPiece = size_t{256} << 10U;

void send_pieces(const Fd& peer, int file) {
  std::string piece;
  for (uint64_t at = 0; read_at(file, at, kParcelPiece, piece), !piece.empty(); at += piece.size())
    send_frame(peer.get(), {{"type", "piece"}}, piece);
}

// Until the sender's verdict.
Strings receive_pieces(const Fd& peer, int file) {
  for (std::string piece;;) {
    const Json header = read_frame(peer.get(), &piece);
    if (header.contains("problem")) throw Error(header["problem"].get<std::string>());
    if (header.value("type", "") != "piece") return header.value("unreadable", Strings());
    if (!write_all(file, piece)) throw_errno("cannot store what arrives");
  }
}

void send_verdict(const Fd& peer, const std::function<void()>& work,
                  const Strings& unreadable = {}) {
  Json verdict{{"type", "done"}};
  try {
    work();
  } catch (const std::exception& error) {
    verdict["problem"] = error.what();
  }
  verdict["unreadable"] = unreadable;
  send_frame(peer.get(), verdict);
}

void move_contents(const fs::path& from, const fs::path& to) {
  for (const std::string& name : list_directory(from)) {
    const auto is_folder = [&](const fs::path& base) {
      return fs::is_directory(fs::symlink_status(base / name));
    };
    if (is_folder(from) != is_folder(to))
      rename((to / name).c_str(), format("{}.old-{}", (to / name).string(), random_hex(3)).c_str());
    // Others may be moving the same names in.
    if (rename((from / name).c_str(), (to / name).c_str()) == 0) continue;
    if (!is_folder(from) || !is_folder(to)) throw_errno("cannot write " + (to / name).string());
    move_contents(from / name, to / name);
  }
}

Strings receive_tree(const Fd& peer, const std::string& directory) {
  Strings unreadable;
  const std::string landing = format("{}/.covey-{}", directory, random_hex(6));
  make_directories(landing + "/tree");
  try {
    const Fd archive = open_file(landing + "/archive", O_RDWR | O_CREAT);
    unreadable = receive_pieces(peer, archive.get());
    unpack_archive(archive.get(), landing + "/tree");
    move_contents(landing + "/tree", directory);
  } catch (const Error&) {
    remove_tree(landing);
    throw;
  }
  remove_tree(landing);
  return unreadable;
}

void put(const Fd& gate, int file, const std::string& path, bool unpacks) {
  send_frame(gate.get(), {{"type", "put"}, {"path", path}, {"unpack", unpacks}});
  send_verdict(gate, [&] { send_pieces(gate, file); });
  receive_pieces(gate, -1);
}

}  // namespace

void put_file(const Fd& gate, int file, const std::string& path) { put(gate, file, path, false); }

void put_archive(const Fd& gate, int archive, const std::string& directory) {
  put(gate, archive, directory, true);
}

Strings fetch_tree(const Dial& dial, const std::string& there, const std::string& here) {
  constexpr int kMostTries = 6;
  for (int tries = 1;; usleep(100'000U << tries++)) {
    try {
      const Fd gate = dial();
      send_frame(gate.get(), {{"type", "get"}, {"path", there}});
      Strings remarks = receive_tree(gate, here);
      for (std::string& text : remarks)
        text = printable(text) + " cannot be read, and was not copied";
      return remarks;
    } catch (const Error& error) {
      const bool may_pass = dynamic_cast<const ConnectionError*>(&error) != nullptr ||
                            error.exit_code() == kExitUnavailable;
      if (!may_pass || tries == kMostTries) throw;
    }
  }
}

void serve_put(const Fd& visitor, const Json& request) {
  send_verdict(visitor, [&] {
    const std::string path = request.at("path");
    if (request.value("unpack", false)) {
      receive_tree(visitor, path);
      return;
    }
    make_directories(parent_of(path));
    const std::string part = path + "." + random_hex(6);
    receive_pieces(visitor, open_file(part, O_WRONLY | O_CREAT).get());
    if (rename(part.c_str(), path.c_str()) != 0) throw_errno("cannot write " + path);
  });
}

void serve_get(const Fd& visitor, const Json& request) {
  Strings unreadable;
  const auto send = [&] {
    stream_archive(list_everything(request.at("path"), &unreadable), [&](std::string_view piece) {
      send_frame(visitor.get(), {{"type", "piece"}}, piece);
    });
  };
  send_verdict(visitor, send, unreadable);
}

}  // namespace covey
