// What a Dispatcher does for workflows: it releases the jobs that they hold, and stops many at
// once.

#include "base/json.h"
#include "core/lifecycle/lifecycle.h"
#include "server/queue/dispatcher.h"
#include "system/os/system.h"

namespace covey {

void Dispatcher::tell_changes_to(Observer observer) {
  const std::scoped_lock lock(mutex_);
  observer_ = std::move(observer);
}

void Dispatcher::write(const std::function<void(Database&)>& work, Durability durability) {
  const std::scoped_lock lock(mutex_);
  Database& database = job_table_.database();
  if (durability == Durability::kAtOnce) {
    database.transact_synced([&] { work(database); });
  } else {
    database.transact([&] { work(database); });
  }
}

std::string Dispatcher::unused_id() {
  const std::scoped_lock lock(mutex_);
  return find_unused_id();
}

int Dispatcher::room_for(const Applicant& applicant) {
  constexpr int64_t kMostOnCluster = 16;
  const std::scoped_lock lock(mutex_);
  const Demand& demand = applicant.demand;
  const Amount all = capacity_of(queue_named(applicant.record.queue), capacity_on(demand.target));
  Amount each;
  for (const Part& part : claim_of(demand, 0, applicant.record.queue, "", {}).parts)
    each += part.each * part.count;
  int64_t room = capabilities_of(demand.target).uses_this_machine ? INT32_MAX : kMostOnCluster;
  for (const auto member : {&Amount::cpu_millis, &Amount::memory_bytes, &Amount::gpus}) {
    if (each.*member > 0) room = std::min(room, all.*member / each.*member);
  }
  return static_cast<int>(room);
}

void Dispatcher::release(const std::string& id, std::optional<Applicant> again,
                         std::vector<EarlierJob> after, std::vector<EarlierJob> inputs) {
  {
    const std::scoped_lock lock(mutex_);
    std::optional<JobRow> job = job_table_.find(id);
    if (!job || job->record.awaits.empty() || is_final(job->state.phase)) return;
    JobRecord& record = job->record;
    JobDocuments documents = job_table_.documents(job->ticket);
    if (again) {
      check_admissible(*again, true);
      again->record.id = id;
      again->record.created = record.created;
      again->record.group = record.group;
      again->record.step = record.step;
      again->record.same_code = record.same_code;
      again->record.carry_on.clear();
      record = std::move(again->record);
      place_output(record);
      documents = std::move(again->documents);
      documents.claim = encode_demand(again->demand);
      // Its roles may have other sizes now.
      Lifecycle lifecycle(record.charter);
      if (job->state.pause) lifecycle.apply(*job->state.pause, now());
      job->state = lifecycle.state();
    }
    record.awaits.clear();
    record.after = std::move(after);
    record.inputs = std::move(inputs);
    job_table_.database().transact(
        [&] { job_table_.replace(*job, documents, record.output == paths_.default_output(id)); });
    if (job->is_in_queue()) enqueue(*job);
  }
  wake_();
}

void Dispatcher::refuse_held(const std::string& id, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  std::optional<JobRow> job = job_table_.find(id);
  if (!job || job->record.awaits.empty() || is_final(job->state.phase)) return;
  Lifecycle lifecycle(job->record.charter, std::move(job->state));
  lifecycle.apply(StartRefused{reason}, now());
  job->state = lifecycle.state();
  save(*job);
  ++counts_.ended[job->state.phase];
  publish(job->record, name_of(job->state.phase), 0);
}

void Dispatcher::halt(const std::vector<Halt>& halts) {
  if (halts.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    std::map<Ticket, JobRow> parked;
    std::vector<JobRow> queued;
    for (const auto& [id, how] : halts) {
      std::optional<JobRow> job = job_table_.find(id);
      if (job && job->grant) {
        change_granted(granted_.at(job->ticket), how.kills ? Intent::kKill : Intent::kCancel,
                       how.reason, how.cause);
      } else if (job && !is_final(job->state.phase) && !parked.contains(job->ticket)) {
        if (job->is_in_queue()) queued.push_back(*job);
        Lifecycle lifecycle(job->record.charter, std::move(job->state));
        lifecycle.apply(CancelRequested{how.reason, std::nullopt, how.cause}, now());
        job->state = lifecycle.state();
        parked.emplace(job->ticket, std::move(*job));
      }
    }
    if (!parked.empty()) {
      job_table_.database().transact_synced([&] {
        for (const auto& [ticket, job] : parked) job_table_.update(job);
      });
    }
    for (const JobRow& job : queued) scheduler_for(job.record.target).remove(job.ticket);
    for (const auto& [ticket, job] : parked) {
      ++counts_.ended[job.state.phase];
      publish(job.record, name_of(job.state.phase), job.state.attempt);
    }
  }
  wake_();
}

}  // namespace covey
