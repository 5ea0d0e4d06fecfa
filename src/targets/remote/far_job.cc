#include "targets/remote/far_job.h"

#include "base/format.h"
#include "runtime/store/left_out.h"
#include "runtime/store/store.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/job_files.h"
#include "targets/nodes/in_parallel.h"
#include "targets/nodes/node_order.h"

namespace covey {
namespace {

constexpr const char* kImaginedDirectory = "/DIRECTORY/jobs/JOB";

std::vector<const EnvVar*> secrets_in(const Job& job) {
  std::vector<const EnvVar*> found;
  const auto take = [&](const Env& env) {
    for (const EnvVar& variable : env) {
      if (variable.is_secret()) found.push_back(&variable);
    }
  };
  take(job.env);
  for (const Role& role : job.roles) {
    take(role.env);
    for (const Companion& companion : role.setup.companions) take(companion.env);
  }
  return found;
}

}  // namespace

FarJob::FarJob(JobRequest request, Diagnostics& diagnostics)
    : request_(std::move(request)), name_(request_.id + "-" + random_hex(4)) {
  Job& job = request_.job;
  if (!request_.options.workdir.empty()) job.ship_workdir = true;
  if (request_.options.hides_gpus) job.env.push_back({"CUDA_VISIBLE_DEVICES", ""});
  const NodeDir imagined{kImaginedDirectory};
  const bool is_plan = request_.purpose == Purpose::kPlan;
  job_.host =
      check_host_job(is_plan ? job_in(imagined) : job, request_.id,
                     is_plan ? imagined.job() : request_.dir, request_.options, diagnostics);
  output_ = request_.stated_output.value_or(
      job.output.path.empty() ? request_.default_output : job.absolute(job.output.path));
  if (!output_.empty() && !output_.starts_with('/'))
    diagnostics.error({{}, "--output"}, "is on another cluster", "`covey cp` brings it here");
  if (!request_.is_to_run()) return;
  if (job.ship_workdir && !is_code_in_store() && !is_directory(root()))
    diagnostics.error(job.where("workdir"), "there is no directory " + quote(root()),
                      "for a directory of the hosts, add `shipWorkdir: false`");
  secrets_ = read_secrets(gang().job, diagnostics, request_.options.allotment);
  for (const EnvVar* variable : secrets_in(gang().job)) {
    if (variable->source == EnvSource::kFromFile)
      request_.left_out.push_back(job.absolute(variable->value));
  }
  request_.left_out.push_back(output_);
}

bool FarJob::is_code_in_store() const {
  const Job& job = request_.job;
  return job.code || lies_within(job.absolute(job.workdir), job.absolute(request_.dir.code()));
}

std::string FarJob::root() const {
  return request_.job.absolute(is_code_in_store() ? request_.dir.code() : request_.job.workdir);
}

const Shipment* FarJob::shipment() {
  if (shipment_ || (is_code_in_store() && !is_carried_)) return shipment_ ? &*shipment_ : nullptr;
  Inventory inventory;
  if (is_code_in_store()) {
    inventory = code_without_results(request_.dir, request_.dir.code());
  } else if (request_.job.ship_workdir) {
    inventory = take_inventory(root(), request_.left_out, kMostShippedBytes);
  }
  ignored_ = inventory.ignored;
  return &shipment_.emplace(inventory, request_.job.directory);
}

void FarJob::send_code(const std::vector<Session*>& sessions, Attendant& attendant) {
  if (shipment() == nullptr || std::exchange(has_sent_code_, true)) return;
  std::vector<Shipment::Sent> sent(sessions.size());
  throw_any(in_parallel(sessions.size(), [&](size_t index) {
    sent[index] = shipment_->send(*sessions[index], attendant);
  }));
  Strings hosts;
  Shipment::Sent most;
  for (size_t index = 0; index < sent.size(); ++index) {
    if (sent[index].files > 0) hosts.push_back(sessions[index]->host());
    if (sent[index].files > most.files) most = sent[index];
  }
  if (hosts.empty()) return;
  remarks_.push_back(format("sent {} ({}) to {}", counted(most.files, "file"),
                            format_size(most.bytes), some_of(hosts)));
}

std::vector<int> FarJob::descriptors() const {
  std::vector<int> all;
  if (shipment_) all.push_back(shipment_->archive());
  for (const Member& host : hosts_)
    std::ranges::copy(host.session->descriptors(), std::back_inserter(all));
  return all;
}

std::unique_ptr<Site> FarJob::preview_on(NodeLayout layout, const std::string& interface) {
  const NodeDir there{kImaginedDirectory};
  job_.host.output = there.areas().back().path;
  job_.executable = there.program();
  job_.interface = interface;
  return std::make_unique<NodeSite>(job_, std::move(layout), there.job().files(1), 1, nullptr);
}

Strings FarJob::remarks() const {
  Strings lines = remarks_;
  if (!ignored_.empty()) lines.insert(lines.begin(), describe_ignored({.ignored = ignored_}));
  return lines;
}

Job FarJob::job_in(const NodeDir& there) const {
  Job job = request_.job;
  const std::string code = there.job().code();
  const bool is_shipped = job.ship_workdir || is_code_in_store();
  // Any other path is taken to be one of the hosts'.
  const auto move = [&](std::string& path) {
    const std::string here = request_.job.absolute(path);
    if (path.starts_with("~/")) return;
    if (is_shipped && lies_within(here, root())) path = code + here.substr(root().size());
    if (!is_shipped && !path.starts_with('/') && here != request_.job.absolute("."))
      path.insert(0, "~/");
  };
  if (!job.code || !job.code->mount_path.empty()) {
    move(job.workdir);
    for (Role& role : job.roles) {
      if (!role.workdir.empty()) move(role.workdir);
    }
  }
  job.directory = code;
  job.output = {};
  return job;
}

Json FarJob::order_for(const NodeDir& there) const {
  NodeOrder order{job_in(there), request_.id, there.job(), there.areas().back().path,
                  request_.options};
  Job& job = order.job;
  if (!order.options.workdir.empty()) order.options.workdir = job.workdir;
  // Under its own name, a variable of this machine's would reach every process of the job.
  const auto rename = [](Env& env) {
    for (EnvVar& variable : env) {
      if (variable.source == EnvSource::kFromEnv) variable.value.insert(0, kSecretCopyPrefix);
    }
  };
  rename(job.env);
  for (Role& role : job.roles) rename(role.env);
  Json secrets = secret_part_of(order, secrets_);
  secrets["variables"] = Json::object();
  for (const EnvVar* variable : secrets_in(gang().job)) {
    const auto found = secrets_.find({variable->source, variable->value});
    if (found == secrets_.end() || variable->source == EnvSource::kFromFile) continue;
    const bool is_renamed = variable->source == EnvSource::kFromEnv;
    secrets["variables"][is_renamed ? format("{}{}", kSecretCopyPrefix, variable->value)
                                    : variable->name] = found->second;
  }
  return {
      {"job", public_part_of(order)}, {"secrets", secrets}, {"queued", request_.options.queued}};
}

void FarJob::carry(Supervision supervision) {
  is_carried_ = true;
  remarks_.clear();
  FarNote note = first_note();
  note.name = name_;
  note.output = output_;
  FarHooks own = hooks();
  own.launch = [this, launch = own.launch, is_first = true](FarNote& filled) mutable {
    if (std::exchange(is_first, false)) {
      make_directories(request_.dir.code(), 0700);
      make_output(output_);
      if (!is_workdir_marked(request_.dir)) mark_workdir(request_.dir);
      const int archive = shipment()->archive();
      if (!is_code_in_store()) note_code(request_.dir, archive);
      if (!is_code_in_store()) note_left_out(request_.dir, ignored_);
      copy_results_into_workdir(request_.starts_with, request_.dir);
    }
    FarLaunch launched = launch(filled);
    launched.remarks = std::exchange(remarks_, {});
    return launched;
  };
  act_as_far_deputy(std::move(supervision), std::move(note), std::move(own));
}

}  // namespace covey
