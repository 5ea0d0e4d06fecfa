#include "targets/kubernetes/operator/lease.h"

#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

LeaderLease::LeaderLease(SharedCluster cluster, const std::string& in_namespace, std::string name,
                         Duration duration)
    : api_(std::move(cluster), {}),
      collection_(collection_path("coordination.k8s.io/v1", "leases", in_namespace)),
      name_(std::move(name)),
      identity_(host_name() + "_" + random_hex(8)),
      duration_(duration) {}

std::string LeaderLease::holder() const { return text_in(lease_, {"spec", "holderIdentity"}); }

bool LeaderLease::try_to_hold() {
  if (holder() == identity_ && write(identity_)) return true;
  read();
  const std::chrono::seconds promised(
      static_cast<int32_t>(number_in(lease_, {"spec", "leaseDurationSeconds"})));
  if (!holder().empty() && holder() != identity_ && now() < last_change_ + promised) return false;
  if (write(identity_)) return true;
  read();  // To know who was quicker.
  return false;
}

void LeaderLease::release() {
  if (holder() == identity_) write("");
}

void LeaderLease::read() {
  Json current = api_.find(collection_ + "/" + name_);
  if (value_at(current, {"spec"}) != value_at(lease_, {"spec"})) last_change_ = now();
  lease_ = std::move(current);
}

// False if someone else has written first.
bool LeaderLease::write(const std::string& holder_now) {
  const std::string time = format_instant(now()).insert(23, "000");
  Json next = lease_.is_null() ? Json{{"metadata", {{"name", name_}}}} : lease_;
  Json& spec = next["spec"];
  if (holder() != identity_) {
    spec["acquireTime"] = time;
    spec["leaseTransitions"] = number_in(spec, {"leaseTransitions"}, -1) + 1;
  }
  spec["holderIdentity"] = holder_now;
  spec["leaseDurationSeconds"] = std::chrono::ceil<std::chrono::seconds>(duration_).count();
  spec["renewTime"] = time;
  try {
    lease_ = lease_.is_null() ? api_.create(collection_, next)
                              : api_.replace(collection_ + "/" + name_, next);
  } catch (const KubeError& error) {
    if (error.status() != 409 && (error.status() != 404 || lease_.is_null())) throw;
    return false;
  }
  return holder() == holder_now;
}

}  // namespace covey
