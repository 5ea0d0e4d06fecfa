#include "targets/file_export.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "system/os/user.h"
#include "targets/registry.h"

namespace covey {

bool is_inner_path(const std::string& path) {
  return !path.starts_with('/') && !contains("/" + path + "/", "/../") &&
         path.find('\0') == std::string::npos;
}

namespace {

Strings send_part(const JobDir& dir, const std::string& output, const FileRequest& request,
                  const ByteSink& sink) {
  Strings steps = split(request.path, '/');
  std::erase_if(steps, [](const std::string& step) { return step.empty() || step == "."; });
  const std::string part = join(steps, "/");
  const std::string below = part.empty() ? "" : "/" + part;
  const bool is_output = request.area == FileArea::kOutput;
  for (const Driver* driver : all_drivers()) {
    if (auto remarks = driver->export_files(dir, output, {request.area, part}, sink))
      return *remarks;
  }
  if (is_output) {
    if (!exists(output + below)) throw NoSuchPath("there is no " + quote(output + below));
    return send_files(list_files(output + below), sink);
  }
  const FileList results = results_of(dir).part(part);
  if (!results.has_files())
    throw NoSuchPath(format("the job left no {} in its working directory",
                            part.empty() ? "files" : quote(part)));
  // One file is wanted for its content, also if it is a link.
  const bool is_one_file = !is_directory(workdir_root(dir) + below);
  return send_files(is_one_file ? list_files(workdir_root(dir) + below) : results, sink);
}

}  // namespace

Strings export_files(const JobDir& dir, const std::string& output, const FileRequest& request,
                     const ByteSink& sink) {
  Strings remarks;
  try {
    for (const Driver* driver : all_drivers()) driver->refresh_files(dir);
  } catch (const Error& error) {
    remarks.push_back(format("not all of the job's files are here: {}", error.what()));
  }
  try {
    std::ranges::move(send_part(dir, output, request, sink), std::back_inserter(remarks));
  } catch (const NoSuchPath& error) {
    if (remarks.empty()) throw;
    throw NoSuchPath(format("{}; {}", error.what(), remarks.front()));
  }
  return remarks;
}

int export_as_ordered() {
  const Json order = Json::parse(read_all(STDIN_FILENO), nullptr, false);
  if (!order.is_object()) throw Error("only a Covey server runs this command");
  Json report = Json::object();
  try {
    if (const unsigned uid = order.at("uid"); uid != geteuid()) {
      const std::optional<Account> account = find_account(uid);
      if (!account) throw Error("the job's Unix user no longer exists", kExitUnavailable);
      become_user(*account);
    }
    Strings environment{"HOME=" + own_account().home};
    for (const auto& [name, value] : order.at("environment").items())
      environment.push_back(name + "=" + value.get<std::string>());
    replace_environment(environment);
    const FileRequest request{
        enum_named<FileArea>(order.value("area", "")).value_or(FileArea::kOutput),
        order.at("path")};
    report["remarks"] = export_files({order.at("directory")}, order.at("output"), request,
                                     [](std::string_view bytes) {
                                       if (!write_all(STDOUT_FILENO, bytes))
                                         throw_errno("cannot send the files");
                                     });
  } catch (const Error& error) {
    report = {{"problem", error.what()},
              {"missing", dynamic_cast<const NoSuchPath*>(&error) != nullptr}};
  }
  close(STDOUT_FILENO);
  write_all(STDERR_FILENO, dump(report));
  return kExitSuccess;
}

}  // namespace covey
