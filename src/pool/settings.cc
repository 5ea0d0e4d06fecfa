#include "pool/settings.h"

#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

constexpr size_t kShortestKey = 16;
constexpr size_t kLongestKey = 4096;

std::string checked_key(std::string_view text, const std::string& source) {
  // As an editor on Windows saves it.
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text = trim(text);
  const bool is_printable = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  if (text.size() < kShortestKey || text.size() >= kLongestKey || !is_printable) {
    throw Error(
        format("{}: a pool key is one line of at least {} ASCII characters; `covey pool key` on "
               "the head's machine prints it",
               source, kShortestKey));
  }
  return std::string(text);
}

// Of two processes that try at once, both end up with the first one's key.
void make_key_file(const std::string& path) {
  make_directories(parent_of(path), 0700);
  const std::string draft = path + "." + random_hex(4);
  write_file(draft, random_hex(32) + "\n");
  const bool is_there = link(draft.c_str(), path.c_str()) == 0 || exists(path);
  if (!is_there && rename(draft.c_str(), path.c_str()) != 0) throw_errno("cannot write " + path);
  unlink(draft.c_str());
}

}  // namespace

COVEY_JSON_MEMBERS(PoolSettings, address, key, has_head, silence, needs_cpus, needs_gpus,
                   has_worker, is_heads_worker, cpus, gpus, named_gpus, python, packages, preload,
                   advertised_host, patience)

std::string pools_directory() { return default_home() + "/pools"; }

std::string pool_key(std::optional<std::string> file, IfAbsent if_absent) {
  if (const auto key = get_env("COVEY_POOL_KEY"); !file && key && !key->empty()) {
    return checked_key(*key, "COVEY_POOL_KEY");
  }
  if (const auto named = get_env("COVEY_POOL_KEY_FILE"); !file && named != "") file = named;
  const std::string path = file ? *file : pools_directory() + "/key";
  if (!file && !exists(path)) {
    if (if_absent == IfAbsent::kFail) {
      throw Error(
          "there is no pool key on this machine; set COVEY_POOL_KEY to what `covey pool key` "
          "prints on the head's");
    }
    make_key_file(path);
  }
  return checked_key(read_file(path, kLongestKey), path);
}

Strings interpreter_command() {
  for (const char* name : {"COVEY_PYTHON", "XPARL_PYTHON"}) {
    const std::string command(trim(get_env(name).value_or("")));
    if (exists(command)) return {command};
    Strings words = split(command, ' ');
    std::erase(words, "");
    if (!words.empty()) return words;
  }
  const std::string beside = parent_of(own_executable()) + "/python3";
  return {exists(beside) ? beside : "python3"};
}

}  // namespace covey::pool
