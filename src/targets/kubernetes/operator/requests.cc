#include "targets/kubernetes/operator/requests.h"

#include "base/format.h"
#include "base/utf8.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/last_words.h"
#include "targets/kubernetes/operator/ssh_key.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

constexpr size_t kLongestEvent = 1000;

// "a, b, c and 47 more".
std::string some_of(Strings names) {
  constexpr size_t kMostNamed = 8;
  if (names.size() <= kMostNamed) return join(names, ", ");
  const size_t more = names.size() - kMostNamed;
  names.resize(kMostNamed);
  return format("{} and {} more", join(names, ", "), more);
}

bool has_owner(const Json& object, std::string_view key, const std::string& value) {
  return has_entry(value_at(object, {"metadata", "ownerReferences"}), key, value);
}

class StepRequests {
 public:
  StepRequests(KubeApi& api, const JobHead& head, const Step& step)
      : api_(api), head_(head), step_(step) {}

  StepResult run() {
    if (step_.looks_around) attempt(&StepRequests::look_around);
    examine();
    if (!attempt(&StepRequests::annotate)) return std::move(result_);
    if (attempt(&StepRequests::remove)) attempt(&StepRequests::create);
    // The step's events may tell of its status, and would come again with it.
    if (attempt(&StepRequests::write_status)) {
      tell();
      attempt(&StepRequests::remove_command);
    }
    write_group_status();
    if (step_.deletes_job) attempt(&StepRequests::delete_job);
    return std::move(result_);
  }

 private:
  bool attempt(void (StepRequests::*part)()) {
    try {
      (this->*part)();
      return true;
    } catch (const Error& error) {
      if (!result_.problem.empty()) return false;
      result_.problem = error.what();
      result_.is_refusal = part == &StepRequests::create && error.exit_code() == kExitBadInput;
      return false;
    }
  }

  std::string collection_of(std::string_view api_version, const std::string& kind) const {
    const std::string plural = kind == "NetworkPolicy" ? "networkpolicies" : lower(kind) + "s";
    return collection_path(api_version, plural, head_.in_namespace);
  }

  // Not so a pod of another kind's job of this name, or of an earlier job that is being deleted.
  bool is_for_this_job(const Json& pod) const {
    return value_at(pod, {"metadata", "ownerReferences"}).empty() ||
           has_owner(pod, "uid", head_.uid) || has_owner(pod, "apiVersion", "batch/v1");
  }

  void look_around() {
    if (head_.family != Family::kCovey) {
      // From the API server's cache: etcd would have to go through every pod of the namespace.
      const Json pods =
          api_.get(format("{}?resourceVersion=0&{}", collection_of("v1", "Pod"),
                          by_label(format("{},!{}", head_.upstream_selector(), kOwnerLabel))));
      for (const Json& pod : value_at(pods, {"items"}))
        result_.has_other_controller = result_.has_other_controller || is_for_this_job(pod);
    }
    if (!step_.runtime_path.empty() && !result_.has_other_controller) {
      if (const Json runtime = api_.find(step_.runtime_path); !runtime.is_null()) {
        result_.runtime = {{"apiVersion", runtime["apiVersion"]},
                           {"kind", runtime["kind"]},
                           {"metadata", {{"name", name_in(runtime)}}},
                           {"spec", value_at(runtime, {"spec"})}};
      }
    }
    result_.has_looked = true;
  }

  void examine() {
    for (const Step::Examination& pod : step_.examine) {
      const std::string path = collection_of("v1", "Pod") + "/" + pod.name;
      result_.diagnoses.push_back(diagnosed_by(
          pod.container.empty() ? "" : last_words_in(api_.cluster(), path, pod.container),
          pod.failure));
    }
  }

  // The uid keeps a patch off a new job of the same name.
  void annotate() {
    if (step_.annotations.is_null()) return;
    api_.patch(head_.path(),
               {{"metadata", {{"uid", head_.uid}, {"annotations", step_.annotations}}}});
    result_.has_annotated = true;
  }

  void write_status() {
    if (step_.status.is_null()) return;
    api_.patch(head_.path() + "/status",
               {{"metadata", {{"uid", head_.uid}}}, {"status", step_.status}});
    result_.has_written_status = true;
  }

  // The job does not depend on it, so a group that someone has deleted holds nothing up.
  void write_group_status() {
    if (step_.group_status.is_null()) return;
    result_.has_written_group = true;
    try {
      const Json group = api_.patch(step_.group_path, {{"status", step_.group_status}});
      for (const Json& condition : step_.group_status["conditions"]) {
        post({"Unschedulable", text_in(condition, {"message"}), true}, reference_to_owner(group));
        post({"PodGroupPending", text_in(condition, {"message"}), true}, head_.reference());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  void remove_command() {
    if (step_.command_to_remove.empty()) return;
    api_.remove(step_.command_to_remove);
    result_.has_removed_command = true;
  }

  void remove() {
    for (const Step::Removal& pod : step_.remove) {
      // First, since only its pod would remind us of it.
      if (pod.with_service && api_.remove(collection_of("v1", "Service") + "/" + pod.name))
        done_["SuccessfulDeleteService"].push_back(pod.name);
      if (api_.remove(collection_of("v1", "Pod") + "/" + pod.name, {.uid = pod.uid}))
        done_["SuccessfulDeletePod"].push_back(pod.name);
      ++result_.removed;
    }
    if (step_.group_to_remove.empty()) return;
    api_.remove(step_.group_to_remove);
    result_.has_removed_group = true;
  }

  void create() {
    for (const Json& object : step_.objects) ensure(object);
    result_.has_made_objects = !step_.objects.empty();
    for (const Json& pod : step_.trials) {
      result_.requests.push_back(pod.is_null()
                                     ? Quantities()
                                     : requests_of(api_.dry_run(collection_of("v1", "Pod"), pod)));
    }
    for (const auto& [pod, service] : step_.create) {
      if (!service.is_null()) ensure(service);
      const Json made = ensure(pod);
      const auto facts = facts_of_pod(made, now());
      if (!facts)
        throw Error(format("the pod {} has lost its marks", name_in(pod)), kExitUnavailable);
      // How it is doing is for the watch to say.
      result_.created.push_back(
          {.key = facts->key, .attempt = facts->attempt, .name = facts->name, .uid = facts->uid});
    }
  }

  Json ensure(Json object) {
    const std::string kind = text_in(object, {"kind"});
    const std::string name = name_in(object);
    const std::string collection = collection_of(text_in(object, {"apiVersion"}), kind);
    if (kind == "Secret") {
      const SshKeyPair keys = make_ssh_key_pair();
      object["stringData"]["ssh-privatekey"] = keys.private_key;
      object["stringData"]["ssh-publickey"] = keys.public_key;
    }
    try {
      Json made = api_.create(collection, object);
      if (kind == "Pod" || kind == "Service") done_["SuccessfulCreate" + kind].push_back(name);
      return made;
    } catch (const KubeError& error) {
      if (error.status() != 409) throw;
    }
    Json existing = api_.get(collection + "/" + name);
    // What an earlier controller made for this job will do, unless it is a pod.
    const bool is_ours = kind == "Pod"
                             ? text_in(existing, {"metadata", "labels", kOwnerLabel}) == head_.uid
                             : has_owner(existing, "uid", head_.uid);
    if (!is_ours)
      throw Error(format("the {} {} exists, and is not this job's", kind, name), kExitUnavailable);
    // These change with the job's size.
    if (kind == "ConfigMap" || kind == "Role" || kind == "PodGroup") {
      object.erase("metadata");
      api_.patch(collection + "/" + name, object);
    }
    return existing;
  }

  void tell() {
    std::vector<ClusterEvent> events = step_.events;
    for (const auto& [reason, names] : done_) {
      events.push_back(
          {reason, format("{} {}: {}", contains(reason, "Create") ? "Created" : "Deleted",
                          reason.ends_with("Pod") ? "pod" : "service", some_of(names))});
    }
    try {
      for (const ClusterEvent& event : events) post(event, head_.reference());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): events are not worth a retry.
    }
  }

  void post(const ClusterEvent& event, Json about) {
    about["namespace"] = head_.in_namespace;
    post_event(api_, event, about);
  }

  void delete_job() { api_.remove(head_.path(), {.uid = head_.uid}); }

  KubeApi& api_;
  const JobHead& head_;
  const Step& step_;
  StepResult result_;
  std::map<std::string, Strings> done_;  // Names, by the reason of their event.
};

}  // namespace

StepResult carry_out(KubeApi& api, const JobHead& head, const Step& step) {
  return StepRequests(api, head, step).run();
}

void post_event(KubeApi& api, const ClusterEvent& event, const Json& about) {
  const Instant at = now();
  const std::string name =
      format("{}.{:x}", object_name(text_in(about, {"name"})), at.time_since_epoch().count());
  api.create(collection_path("v1", "events", text_in(about, {"namespace"})),
             {{"metadata", {{"name", name + random_hex(2)}}},
              {"involvedObject", about},
              {"reason", event.reason},
              {"message", first_characters(event.message, kLongestEvent)},
              {"type", event.is_warning ? "Warning" : "Normal"},
              {"source", {{"component", "covey-operator"}}},
              {"count", 1},
              {"firstTimestamp", format_api_time(at)},
              {"lastTimestamp", format_api_time(at)}});
}

}  // namespace covey
