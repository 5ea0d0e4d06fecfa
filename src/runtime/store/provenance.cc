#include "runtime/store/provenance.h"

#include <algorithm>

#include "base/json.h"
#include "runtime/logs/measurements.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::string git_note_path(const JobDir& dir) { return dir.path + "/files/git.json"; }

// Spares a directory without one the start of a program.
bool has_repository_above(std::string directory) {
  while (!exists(directory + "/.git")) {
    if (directory.size() <= 1) return false;
    directory = parent_of(directory);
  }
  return true;
}

}  // namespace

bool looks_like_code(std::string_view path, bool with_settings) {
  constexpr std::string_view kCode =
      " .py .pyx .sh .bash .c .cc .cpp .h .hpp .cu .cuh .r .jl .lua ";
  constexpr std::string_view kSettings =
      " .env .yaml .yml .toml .ini .cfg .gin .jsonnet .libsonnet ";
  const size_t dot = path.rfind('.');
  if (dot == std::string_view::npos) return false;
  const std::string ending = " " + lower(path.substr(dot)) + " ";
  return contains(kCode, ending) || (with_settings && contains(kSettings, ending));
}

std::optional<std::string> ask_git(const std::string& directory, Strings words) {
  if (!has_repository_above(absolute_path(directory))) return std::nullopt;
  words.insert(words.begin(), {"git", "--no-optional-locks", "-c", "core.fsmonitor="});
  Strings environment;
  for (const char* name : {"PATH", "HOME"})
    environment.push_back(name + ("=" + get_env(name).value_or("")));
  try {
    Captured answer =
        capture({words, environment, directory}, {}, {std::chrono::seconds(10), size_t{64} << 20U});
    return answer.status.ok() ? std::optional(std::move(answer.output)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<GitState> look_at_git(const std::string& directory) {
  constexpr std::string_view kCommit = "# branch.oid ";
  GitState state;
  const auto status = ask_git(
      directory, {"status", "--porcelain=v2", "--branch", "--no-renames", "-z", "-unormal"});
  for (const std::string& line : split(status.value_or(""), '\0')) {
    if (line.starts_with(kCommit) && !contains(line, "("))
      state.commit = line.substr(kCommit.size());
    if (!line.empty() && !line.starts_with('#'))
      state.is_dirty = state.is_dirty || !line.starts_with('?') || looks_like_code(line, false);
  }
  return state.commit.empty() ? std::nullopt : std::optional(state);
}

void note_git_state(const JobDir& dir, const std::string& directory) {
  const std::optional<GitState> state = look_at_git(directory);
  if (!state) return;
  try {
    make_directories(parent_of(git_note_path(dir)), 0700);
    write_file(git_note_path(dir), dump(*state));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job can do without.
  }
}

std::optional<GitState> git_state_of(const JobView& job) {
  // With the rights of the job's user, whose file it is.
  const Fd note = job.logs().open("../files/git.json");
  const Json json = Json::parse(note ? read_all(note.get(), 4096) : "", nullptr, false);
  if (!json.is_object() || !json.value("commit", Json()).is_string()) return job.record.git;
  return GitState{json["commit"], json.value("is_dirty", Json()) == true};
}

Json provenance_json(const JobView& job) {
  const std::optional<GitState> git = git_state_of(job);
  Json python;
  for (const RoleCharter& role : job.record.charter.roles) {
    if (python.is_null()) python = python_json(job.logs(), {job.state.attempt, role.name});
    if (python.is_null() && job.state.attempt != 1)
      python = python_json(job.logs(), {1, role.name});
  }
  return {{"command", job.record.command.empty() ? Json() : Json(job.record.command)},
          {"gitCommit", git ? Json(git->commit) : Json()},
          {"gitDirty", git ? Json(git->is_dirty) : Json()},
          {"python", python["python"]},
          {"packages", python["packages"]}};
}

}  // namespace covey
