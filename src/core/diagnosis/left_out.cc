#include "core/diagnosis/left_out.h"

#include <algorithm>
#include <array>
#include <filesystem>

namespace covey {
namespace {

bool says_something_is_missing(const std::string& line) {
  constexpr std::array<std::string_view, 16> kPhrases{
      "no such file", "not found",   "notfound",   "not exist",      "n't exist", "not open",
      "n't open",     "to open",     "not find",   "n't find",       "to find",   "missing",
      "not import",   "not a local", "not locate", "no module named"};
  const std::string text = lower(line);
  return std::ranges::any_of(kPhrases, [&](std::string_view part) { return contains(text, part); });
}

// Its words, and what it has in quotes.
Strings names_in_line(const std::string& line) {
  Strings names;
  for (const char mark : {'\'', '"'}) {
    const Strings pieces = split(line, mark);
    for (size_t i = 1; i + 1 < pieces.size(); i += 2) names.push_back(pieces[i]);
  }
  std::string plain = line;
  std::ranges::replace_if(plain, [](char c) { return contains("'\"`:,;()[]\t", {&c, 1}); }, ' ');
  for (std::string& word : split(plain, ' ')) {
    if (word.ends_with('.')) word.pop_back();
    if (!word.empty()) names.push_back(std::move(word));
  }
  return names;
}

// As a path without a suffix. Empty if the line misses none.
std::string module_missed_in(const std::string& line) {
  const Strings pieces = split(line, '\'');
  if (pieces.size() >= 3 && contains(pieces[0], "No module named"))
    return replace_all(pieces[1], ".", "/");
  if (pieces.size() >= 5 && contains(pieces[0], "cannot import name"))
    return replace_all(pieces[3], ".", "/") + "/" + pieces[1];
  // `python -m` has no quotes.
  constexpr std::string_view kPlain = "No module named ";
  const size_t start = line.find(kPlain);
  return start == std::string::npos ? ""
                                    : replace_all(line.substr(start + kPlain.size()), ".", "/");
}

// Whether `name` is `path` or inside it. With `anywhere`, it may start in any directory above
// `path`, since the process may have.
bool leads_to(const std::string& name, std::string_view path, bool anywhere) {
  for (;;) {
    if (path.ends_with('/') ? (name + "/").starts_with(path) : name == path) return true;
    const size_t next = path.find('/') + 1;
    if (!anywhere || next == 0 || next == path.size()) return false;
    path.remove_prefix(next);
  }
}

// "pkg/_C.cpython-312-x86_64-linux-gnu.so" is the module pkg/_C.
std::string_view as_module_path(std::string_view path) {
  if (!path.ends_with(".py") && !path.ends_with(".so")) return path.ends_with('/') ? path : "/";
  return path.substr(0, path.find('.', path.rfind('/') + 1));
}

std::optional<std::string> find_in_line(const std::string& line, const Strings& left_out,
                                        const Strings& roots, bool anywhere) {
  if (const std::string module = module_missed_in(line); !module.empty()) {
    for (const std::string& path : left_out) {
      if (leads_to(module, as_module_path(path), anywhere)) return path;
    }
    return std::nullopt;
  }
  for (const std::string& word : names_in_line(line)) {
    std::string name = std::filesystem::path(word).lexically_normal();
    const bool is_relative = !name.starts_with('/');
    while (name.starts_with("../")) name.erase(0, 3);
    for (const std::string& root : roots) {
      if (const size_t at = name.find(root); at != std::string::npos)
        name.erase(0, at + root.size());
    }
    // A bare word is more often prose, as in "no data found", than the directory data/.
    const bool is_path = word.find_first_of("/.") != std::string::npos ||
                         contains(line, "'" + word + "'") || contains(line, "\"" + word + "\"") ||
                         contains(line, word + ":");
    for (const std::string& path : left_out) {
      if (is_path && leads_to(name, path, anywhere && is_relative)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_missed_path(const Strings& lines, const Strings& left_out,
                                            const Strings& roots) {
  for (const bool anywhere : {false, true}) {
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
      if (!says_something_is_missing(*line)) continue;
      if (auto path = find_in_line(*line, left_out, roots, anywhere)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace covey
