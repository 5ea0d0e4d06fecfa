#include "targets/kubernetes/run/pod_order.h"

#include <fcntl.h>
#include <unistd.h>
#include <filesystem>
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "system/os/file.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/run/pod_checks.h"

namespace covey {

COVEY_JSON_MEMBERS(PodOrder, spec, directory, entry_point, terms, supervisor_pod, state,
                   is_after_loss, stored_at_home)

namespace {

std::string kept_order_path(const JobDir& dir) { return parent_of(dir.deputy()) + "/order.json"; }
std::string kept_code_path(const JobDir& dir) { return parent_of(dir.deputy()) + "/code.tar"; }

}  // namespace

PodJob PodOrder::job() const {
  Diagnostics diagnostics;
  Job read = read_covey(node_from_json(Json::parse(spec)), {}, diagnostics);
  for (const Diagnostic& problem : diagnostics.sorted()) {
    if (problem.severity == Severity::kError)
      throw Error(
          format("a supervisor could not read {}: {}", problem.place.field, problem.message),
          kExitFault);
  }
  read.directory = directory;
  PodJob pods = assemble_for_pods(std::move(read), entry_point, diagnostics);
  pods.terms = terms;
  return pods;
}

PodOrder order_for_supervisor(const PodJob& job, const std::optional<std::string>& entry_point,
                              const State& state) {
  Job spec = job.written;
  std::erase_if(spec.objects, [](const Node& object) {
    return text_in(node_to_json(object), {"kind"}) == "Secret";
  });
  // The checkout has become its workdir.
  if (spec.code && spec.code->mount_path.empty()) spec.code.reset();
  PodOrder order{.spec = stored_form_of(std::move(spec)),
                 .directory = job.written.directory,
                 .entry_point = entry_point,
                 .terms = job.terms,
                 .state = state};
  order.job();  // In the pod, nobody would hear of a fault.
  return order;
}

void keep_pod_order(const JobDir& dir, const PodOrder& order, const std::shared_ptr<Fd>& code) {
  std::error_code error;
  if (code) {
    std::filesystem::copy_file(format("/proc/self/fd/{}", code->get()), kept_code_path(dir),
                               std::filesystem::copy_options::overwrite_existing, error);
  }
  if (error) throw Error(format("cannot write {}: {}", kept_code_path(dir), error.message()));
  write_file(kept_order_path(dir), dump(order));
}

PodOrder kept_pod_order(const JobDir& dir) {
  return Json::parse(read_file(kept_order_path(dir))).get<PodOrder>();
}

std::shared_ptr<Fd> kept_code(const JobDir& dir, const PodOrder& order) {
  return order.terms.ships_code ? std::make_shared<Fd>(open_file(kept_code_path(dir), O_RDONLY))
                                : nullptr;
}

void forget_pod_order(const JobDir& dir) {
  for (const std::string& path : {kept_order_path(dir), kept_code_path(dir)}) unlink(path.c_str());
}

}  // namespace covey
