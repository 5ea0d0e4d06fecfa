#include "server/queue/queue.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/job.h"

namespace covey {

Amount read_amount(const Field& field, Amount rest) {
  const Resources stated = read_resources(field);
  if (!stated.extended.empty()) field.error("a server counts only cpu, memory and gpu");
  Strings names;
  for (const Node::Entry& entry : field.node().entries) {
    if (!entry.value.is_null()) names.push_back(entry.key);
  }
  for (const std::string& item : split(field.node().text, ',')) {
    names.push_back(lower(trim(item.substr(0, item.find('=')))));
  }
  for (const std::string& name : names) {
    if (name == "cpu") rest.cpu_millis = stated.cpu_millis;
    if (name == "memory") rest.memory_bytes = stated.memory_bytes;
    if (name.ends_with("gpu")) rest.gpus = stated.gpus;
  }
  return rest;
}

Json amount_json(const Amount& amount) {
  const auto bounded = [](int64_t count) { return count == kNoCeiling ? Json() : Json(count); };
  const bool whole = amount.cpu_millis % 1000 == 0;
  const Json cpus =
      whole ? Json(amount.cpu_millis / 1000) : Json(static_cast<double>(amount.cpu_millis) / 1000);
  return {{"cpu", amount.cpu_millis == kNoCeiling ? Json() : cpus},
          {"memory", bounded(amount.memory_bytes)},
          {"gpu", bounded(amount.gpus)}};
}

void change_queue(Queue& queue, const Field& fields, const Amount& capacity) {
  constexpr double kLightest = 0.001;
  constexpr double kHeaviest = 1e6;
  Fields known(fields);
  known.accept({"name"});
  QueueTerms& terms = queue.terms;
  if (const auto text = known["weight"].text()) {
    terms.weight = parse_decimal(*text).value_or(0);
    if (terms.weight < kLightest || terms.weight > kHeaviest)
      known["weight"].expected("a number from 0.001 to 1000000");
  }
  if (known["guarantee"]) terms.guarantee = read_amount(known["guarantee"], {});
  if (known["ceiling"]) terms.ceiling = read_amount(known["ceiling"], kBoundless);
  terms.time_slicing = known["timeSlicing"].boolean().value_or(terms.time_slicing);
  terms.priority_scope =
      known["priorityScope"].choice<PriorityScope>().value_or(terms.priority_scope);
  queue.open = known["state"].one_of({"open", "closed"}).value_or(queue.open ? 0 : 1) == 0;
  queue.target = read_driver_name(known["target"]).value_or(queue.target);
  if (!queue.uses_this_machine() && terms.guarantee != Amount{})
    known["guarantee"].error("cannot be kept on a cluster", "give the queue a `ceiling` there");
  if ((known["guarantee"] || known["ceiling"]) &&
      !terms.guarantee.fits_in(capacity_of(queue, capacity))) {
    known["guarantee"].error(format("is more than the queue can have, which is {}",
                                    describe(capacity_of(queue, capacity))));
  }
}

Json queue_json(const Queue& queue) {
  return {{"name", queue.terms.name},
          {"state", queue.open ? "open" : "closed"},
          {"target", queue.target},
          {"weight", queue.terms.weight},
          {"guarantee", amount_json(queue.terms.guarantee)},
          {"ceiling", amount_json(queue.terms.ceiling)},
          {"timeSlicing", queue.terms.time_slicing},
          {"priorityScope", name_of(queue.terms.priority_scope)}};
}

Queue queue_from_json(const Json& json) {
  Queue queue{{json.at("name")}};
  Diagnostics ignored;
  const Node node = node_from_json(json);
  change_queue(queue, Field(node, "", ignored), kBoundless);
  return queue;
}

Amount capacity_of(const Queue& queue, const Amount& target) {
  const Amount& ceiling = queue.terms.ceiling;
  if (!queue.uses_this_machine()) return ceiling;
  return {std::min(ceiling.cpu_millis, target.cpu_millis),
          std::min(ceiling.memory_bytes, target.memory_bytes), std::min(ceiling.gpus, target.gpus)};
}

}  // namespace covey
