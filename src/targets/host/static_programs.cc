#include "targets/host/static_programs.h"

#include "base/error.h"

// The build puts them into the programs that need them.
extern "C" [[gnu::weak]] const char covey_agent_begin[], covey_agent_end[],
    covey_supervisor_begin[], covey_supervisor_end[];

namespace covey {

std::string_view bytes_of(StaticProgram program) {
  const bool is_agent = program == StaticProgram::kAgent;
  const char* begin = is_agent ? covey_agent_begin : covey_supervisor_begin;
  if (begin == nullptr) throw Error("this build of Covey has no agent for pods; use `make build`");
  return {begin, is_agent ? covey_agent_end : covey_supervisor_end};
}

}  // namespace covey
