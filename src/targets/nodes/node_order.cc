#include "targets/nodes/node_order.h"

#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/covey_writer.h"
#include "targets/host/checkout.h"

namespace covey {

Json public_part_of(const NodeOrder& order) {
  return {{"id", order.id},
          {"spec", Json::parse(stored_form_of(order.job))},
          {"directory", order.job.directory},
          {"jobDirectory", order.dir.path},
          {"output", order.output},
          {"volumes", order.options.volumes},
          {"workdir", order.options.workdir},
          {"entryPoint", order.options.entry_point}};
}

Json secret_part_of(const NodeOrder& order, const Secrets& secrets) {
  Job spec = order.job;
  // The code has been fetched by now.
  drop_git_credentials(spec);
  Json part{{"spec", write_covey(spec)}, {"files", Json::object()}, {"values", Json::array()}};
  for (const auto& [reference, value] : secrets) {
    if (reference.first == EnvSource::kFromFile) part["files"][reference.second] = value;
    part["values"].push_back(value);
  }
  return part;
}

NodeOrder read_node_order(const Json& public_part, const Json& secret_part) {
  const bool has_secrets = secret_part.is_object();
  Diagnostics found;
  NodeOrder order{
      read_covey(node_from_json((has_secrets ? secret_part : public_part).at("spec")), {}, found),
      public_part.at("id"),
      {public_part.at("jobDirectory")},
      public_part.at("output"),
      {.workdir = public_part.at("workdir")}};
  throw_if_errors(found);
  order.job.directory = public_part.at("directory");
  public_part.at("volumes").get_to(order.options.volumes);
  public_part.at("entryPoint").get_to(order.options.entry_point);
  if (has_secrets) secret_part.at("files").get_to(order.options.allotment.emplace().secret_files);
  return order;
}

}  // namespace covey
