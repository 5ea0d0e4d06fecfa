#include "job/formats/convert/convert.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/convert/adapt.h"
#include "job/formats/convert/losses.h"
#include "job/formats/covey_writer.h"
#include "job/formats/documents.h"
#include "job/formats/kubeflow/writer.h"
#include "job/formats/submarine/submarine.h"
#include "job/formats/volcano/volcano.h"
#include "job/spec/pod.h"
#include "job/spec/pod_marks.h"
#include "job/spec/pod_names.h"

namespace covey {
namespace {

Json write_documents(const Job& job, Format target) {
  if (target == Format::kSubmarine) return Json::array({write_submarine(job)});
  Json documents = Json::array();
  for (const Node& object : job.objects) documents.push_back(node_to_json(object));
  documents.push_back(target == Format::kKubeflow ? write_kubeflow_job(job)
                                                  : write_volcano_job(job));
  return documents;
}

// A command may name variables and files that only the job's own system has.
void note_missing_names(const Job& job, Format target, Strings& notes) {
  std::string commands;
  for (const Role& role : job.roles) commands += join(job.command_of(role).to_argv(), " ") + " ";
  for (const auto& [name, system] : {std::pair{"COVEY_", Format::kCovey},
                                     {"/etc/mpi", Format::kKubeflow},
                                     {"/etc/volcano", Format::kVolcano},
                                     {"VC_", Format::kVolcano},
                                     {"VK_TASK_INDEX", Format::kVolcano},
                                     {"MPI_HOST", Format::kVolcano}}) {
    const size_t at = commands.find(name);
    if (system == target || at == std::string::npos ||
        (at > 0 && is_word_character(commands[at - 1])))
      continue;
    size_t end = at + std::string_view(name).size();
    while (end < commands.size() && is_word_character(commands[end])) ++end;
    notes.push_back(format("a command uses {}, which {} does not provide",
                           commands.substr(at, end - at), name_of(target)));
  }
}

void note_lost_driver(const Job& job, Strings& notes) {
  const bool has_command = std::ranges::any_of(
      job.roles, [&](const Role& role) { return !job.command_of(role).empty(); });
  if (job.framework == "ray" && has_command) {
    notes.emplace_back(
        "volcano cannot say a Ray job's command: its plugin only starts the cluster");
  }
}

void use_volcanos_index(Node& node) {
  constexpr const char* kTaskIndex = "volcano.sh/task-index";
  for (Node& item : node.items) use_volcanos_index(item);
  for (Node::Entry& entry : node.entries) {
    if (entry.key == "fieldPath")
      entry.value.text = replace_all(entry.value.text, kCompletionIndexMark, kTaskIndex);
    use_volcanos_index(entry.value);
  }
}

// Its pods know only what the batch controller tells them: an index, and each other's names.
void carry_over_batch_job(Job& job, Strings& notes) {
  if (const auto host = spelled_host_name(job)) {
    throw Error(format(
        "{} cannot be written for volcano: its pods look for {}, and would have other names there; "
        "`covey run --on kubernetes` and --to kubernetes keep them",
        quote(job.name), quote(*host)));
  }
  job.cluster.erase("batch");
  for (Role& role : job.roles) {
    if (!stated_subdomain(role).empty()) {
      role.pod.at("spec").erase("subdomain");
      notes.push_back(format("the pods of {} get other host names", role.name));
    }
    use_volcanos_index(role.pod);
  }
  if (std::erase_if(job.objects, [](const Node& one) { return one.text_at("kind") == "Service"; }) >
      0)
    notes.emplace_back("the file's Services are left out");
}

}  // namespace

Json convert(const Job& job, Format target, Strings& notes) {
  const bool has_secret = std::ranges::any_of(job.objects, [](const Node& object) {
    return object.find("kind") != nullptr && object.find("kind")->text == "Secret";
  });
  if (has_secret && target != Format::kSubmarine) {
    notes.emplace_back("the result holds the file's Secrets: keep it as you would the original");
  }
  if (target == Format::kCovey) return Json::array({write_covey(job)});

  Job known = job;
  if (target == Format::kVolcano && job.cluster.find("batch") != nullptr)
    carry_over_batch_job(known, notes);
  if (target != Format::kSubmarine) drop_unknown_pod_fields(known, notes);
  const Job adapted = adapt_to_operator(known, target, notes);
  Json documents = write_documents(adapted, target);
  Diagnostics diagnostics;
  std::vector<LoadedJob> read_back =
      read_documents({node_from_json(documents)}, {}, {}, diagnostics);
  if (!read_back.empty()) diagnostics.absorb(read_back.front().diagnostics);
  for (const Diagnostic& problem : diagnostics.sorted()) {
    if (problem.severity != Severity::kError) continue;
    throw Error(format("{} cannot be written for {}: {}: {}", quote(job.name), name_of(target),
                       problem.place.field, problem.message));
  }
  read_back.at(0).job.directory = job.directory;
  std::ranges::move(find_losses(adapted, read_back.at(0).job, name_of(target)),
                    std::back_inserter(notes));
  note_missing_names(job, target, notes);
  if (target == Format::kVolcano) note_lost_driver(job, notes);
  if (std::ranges::any_of(job.roles,
                          [&](const Role& role) { return job.image_of(role).empty(); })) {
    notes.push_back(format("{} needs an image for every role; add one", name_of(target)));
  }
  if (job.ship_workdir && !job.code)
    notes.emplace_back("the workdir is not shipped: the code has to be in the image");
  return documents;
}

}  // namespace covey
