// How a Dispatcher accepts jobs, and keeps the queues that they go into.

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/store.h"
#include "server/queue/dispatcher.h"
#include "server/queue/request_fields.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

std::optional<Receipt> Dispatcher::receipt_for(const std::string& owner, const std::string& key,
                                               const std::string& digest) {
  if (key.empty()) return std::nullopt;
  const auto rows = job_table_.database().run(
      "SELECT digest, id FROM receipts WHERE owner = ? AND key = ?", {owner, key});
  if (rows.empty()) return std::nullopt;
  if (rows.front().front() != digest)
    throw HttpError(409, "this Idempotency-Key was used for a different request");
  return Receipt{rows.front().back(), true};
}

std::optional<Receipt> Dispatcher::find_receipt(const std::string& owner, const std::string& key,
                                                const std::string& digest) {
  std::unique_lock lock(mutex_);
  auto receipt = receipt_for(owner, key, digest);
  lock.unlock();
  // The first request may not have got that far.
  if (receipt) sync_job_table(home_);
  return receipt;
}

void Dispatcher::check_admissible(const Applicant& applicant, bool is_accepted) {
  const std::string& queue = applicant.record.queue;
  if (!queues_.contains(queue)) {
    throw HttpError(
        422,
        format("there is no queue {}; choose one that `covey queue list` shows with --queue, or "
               "make it with `covey queue create`",
               quote(queue)));
  }
  if (!queue_named(queue).open && !is_accepted)
    throw HttpError(409, format("queue {} is closed, and takes no new jobs", queue));
  if (const Queue& named = queue_named(queue);
      !named.uses_this_machine() && applicant.demand.target != named.target) {
    throw HttpError(422, format("queue {} is on {}, and the job is for {}", queue, named.target,
                                applicant.demand.target));
  }
  if (const auto refusal =
          scheduler_for(applicant.demand.target)
              .refusal(claim_of(applicant.demand, 0, queue, applicant.record.owner, {}))) {
    throw HttpError(422, "the job can never fit: " + *refusal);
  }
}

std::string Dispatcher::find_unused_id() {
  std::string id = new_job_id();
  while (job_table_.has(id) || exists(paths_.dir_of(id).path)) id = new_job_id();
  return id;
}

void Dispatcher::place_output(JobRecord& record) const {
  if (record.output.empty()) record.output = paths_.default_output(record.id);
  if (record.output.ends_with(kIdToCome))
    record.output.replace(record.output.rfind(kIdToCome), std::string::npos, record.id);
}

void Dispatcher::write_submission(Submission& submission, Ticket first) {
  if (submission.is_sweep && submission.group.empty()) submission.group = "sweep-" + new_job_id();
  if (!submission.jobs.empty())
    job_table_.add_submission(first, submission.jobs.size(), submission.context,
                              submission.snapshot);
  for (Ticket ticket = first; Applicant & applicant : submission.jobs) {
    JobRecord& record = applicant.record;
    if (record.id.empty()) record.id = find_unused_id();
    if (submission.id.empty()) submission.id = record.id;
    record.created = Instant(Duration(ticket));
    const bool has_own_output = record.output.empty();
    place_output(record);
    if (submission.is_sweep) record.group = submission.group;
    if (submission.is_sweep) applicant.demand.group = first;
    applicant.demand.parallel = submission.parallel;
    applicant.documents.claim = encode_demand(applicant.demand);
    job_table_.add({ticket++, record}, std::exchange(applicant.documents, {}), first,
                   has_own_output);
  }
  if (submission.also_write) submission.also_write(job_table_.database());
  if (submission.key.empty()) return;
  job_table_.database().run(
      "INSERT INTO receipts VALUES (?, ?, ?, ?, ?)",
      {submission.owner, submission.key, submission.digest, submission.id, std::to_string(first)});
}

Receipt Dispatcher::submit(Submission submission) {
  // A trial is nobody's request, and the sync before its start will do.
  const bool is_request = !submission.is_accepted;
  const bool is_in_burst = is_request && bursts_.note_request(now());
  std::unique_lock lock(mutex_);
  std::optional<Receipt> receipt = receipt_for(submission.owner, submission.key, submission.digest);
  if (!receipt) {
    if (!has_room(home_)) throw DatabaseError("the server's disk is full", true);
    for (const Applicant& applicant : submission.jobs)
      check_admissible(applicant, submission.is_accepted);
    const Ticket first = std::max(now().time_since_epoch().count(), last_ticket_ + 1);
    job_table_.database().transact([&] { write_submission(submission, first); });
    last_ticket_ = first - 1;
    for (const Applicant& applicant : submission.jobs) {
      const JobRecord& record = applicant.record;
      ++last_ticket_;
      if (record.awaits.empty()) {
        scheduler_for(applicant.demand.target)
            .enqueue(claim_of(applicant.demand, last_ticket_, record.queue, record.owner, {}));
      }
      publish(record, name_of(Phase::kQueued), 0);
    }
    counts_.submitted += std::ssize(submission.jobs);
    receipt = {submission.id};
  }
  lock.unlock();
  wake_();
  if (is_request) sync_job_table(home_);
  if (is_request) bursts_.note_answer(now(), is_in_burst);
  return *receipt;
}

void Dispatcher::try_out(const Submission& submission) {
  const std::scoped_lock lock(mutex_);
  for (const Applicant& applicant : submission.jobs) check_admissible(applicant, false);
}

Queue& Dispatcher::queue_named(const std::string& name) {
  if (const auto found = queues_.find(name); found != queues_.end()) return found->second;
  Strings names;
  for (const auto& [known, queue] : queues_) names.push_back(known);
  throw HttpError(404, format("there is no queue {}; {}", quote(name), suggest(name, names)));
}

std::vector<QueueReport> Dispatcher::queues() {
  const std::scoped_lock lock(mutex_);
  std::vector<QueueReport> reports;
  for (const auto& [name, queue] : queues_) {
    QueueUsage total;
    for (const auto& [target, scheduler] : schedulers_) {
      const QueueUsage usage = scheduler.usage(name);
      if (target == queue.target) total.used = usage.used;
      total.running += usage.running;
      total.waiting += usage.waiting;
    }
    reports.push_back({queue, total});
  }
  return reports;
}

QueueTargets Dispatcher::queue_targets() {
  const std::scoped_lock lock(mutex_);
  QueueTargets targets;
  for (const auto& [name, queue] : queues_) {
    if (!queue.uses_this_machine()) targets[name] = queue.target;
  }
  return targets;
}

void Dispatcher::set_queue(const std::string& name, const Field& fields, bool is_new) {
  std::unique_lock lock(mutex_);
  if (is_new) check_plain_name("queue", name);
  if (is_new && queues_.contains(name)) {
    throw HttpError(409, format("there is a queue {} already; `covey queue set` changes it", name));
  }
  Queue queue = is_new ? Queue{{name}} : queue_named(name);
  change_queue(queue, fields, settings_.capacity);
  refuse_if_invalid(fields.diagnostics());
  Amount promised = queue.terms.guarantee;
  for (const auto& [other, known] : queues_) {
    if (other != name) promised += known.terms.guarantee;
  }
  if (fields["guarantee"] && queue.terms.guarantee != Amount{} &&
      !promised.fits_in(settings_.capacity)) {
    throw HttpError(422, format("the queues would be guaranteed {}, and the server has {}",
                                describe(promised), describe(settings_.capacity)));
  }
  Documents(job_table_.database(), "queue").put(name, queue_json(queue));
  for (auto& [target, scheduler] : schedulers_) scheduler.set_queue(queue.terms);
  queues_[name] = std::move(queue);
  lock.unlock();
  wake_();
  sync_job_table(home_);
}

void Dispatcher::delete_queue(const std::string& name) {
  std::unique_lock lock(mutex_);
  queue_named(name);
  if (name == kDefaultQueue)
    throw HttpError(409, "the default queue cannot be deleted, only closed");
  const std::string open =
      job_table_.database()
          .run("SELECT count(*) FROM jobs WHERE queue = ? AND ended IS NULL", {name})
          .at(0)
          .at(0);
  if (open != "0") {
    throw HttpError(409, format("queue {} still has {}; close it, and let them end or cancel them",
                                name, counted(parse_integer(open).value_or(0), "job")));
  }
  Documents(job_table_.database(), "queue").remove(name);
  for (auto& [target, scheduler] : schedulers_) scheduler.remove_queue(name);
  queues_.erase(name);
  lock.unlock();
  sync_job_table(home_);
}

}  // namespace covey
