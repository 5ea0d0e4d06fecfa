#pragma once

// The batch script. It runs the set-up lines, and then becomes `covey __allocation [STEP CODE]`,
// which reads its order from standard input. The two words say which step failed, and how.

#include <string>

#include "targets/slurm/request.h"

namespace covey {

// In place of a CODE: the warning came first.
inline constexpr const char* kSetUpTooSlow = "late";

// `--name=value` as sbatch reads it in a script. The value has no line break.
std::string sbatch_directive(std::string_view option);

// A path as `--output` takes it literally.
std::string literal_file_pattern(std::string_view path);

// Step 0 enters `workdir`, and step N is the Nth set-up line. `order` is one line.
std::string batch_script(const std::string& name, const SlurmRequest& request,
                         const SlurmOptions& options, const std::string& workdir,
                         const std::string& executable, const std::string& order);

// True for an SBATCH_ variable that would overrule the script, or change how sbatch answers.
bool overrules_script(const std::string& variable, const std::string& script);

}  // namespace covey
