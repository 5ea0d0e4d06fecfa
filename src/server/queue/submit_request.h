#pragma once

// The keys of a Submission in the OpenAPI document, with no spec read yet.

#include <map>
#include <optional>
#include <string>

#include "job/formats/load.h"
#include "job/spec/field.h"
#include "server/auth/tokens.h"
#include "server/queue/snapshots.h"
#include "targets/order.h"

namespace covey {

// It stays where it was read, since `options` refers to `imports`.
struct SubmitRequest {
  // Reports what is wrong to the field's diagnostics.
  void read(const Field& request, const Caller& caller, const Account& account,
            const Snapshots& snapshots, bool needs_spec);

  Strings specs;
  bool has_several_specs = false;  // They came as `specs`, and so are a sweep.
  Strings patches;
  Input input;  // Without its bytes.
  LoadOptions options;
  Params set;
  Sweep sweep;
  std::optional<int> seed;
  Strings after;
  std::map<std::string, std::string> files;
  FileTree::Contents imports;
  std::map<std::string, std::string> environment;
  std::map<std::string, std::string> labels;
  std::optional<std::string> name;
  std::optional<std::string> queue;
  std::optional<std::string> output;
  std::optional<std::string> directory;
  std::optional<int> priority;
  std::optional<std::string> target;
  std::optional<GitState> git;
  std::string file;
  std::string workdir_from;
  std::string carry_on;
  bool drops_gpus = false;
  SubmissionContext context;

 private:
  void read_specs(Fields& fields);
  void read_files(Fields& fields);
  void read_context(Fields& fields, const Caller& caller, const Account& account,
                    const Snapshots& snapshots);
};

}  // namespace covey
