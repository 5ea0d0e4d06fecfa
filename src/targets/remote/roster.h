#pragma once

// The hosts that a job is about to start on, each with its session. Failures throw Error.

#include <memory>

#include "job/frameworks/gang.h"
#include "targets/nodes/standing_nodes.h"
#include "targets/remote/far_host.h"
#include "targets/remote/session.h"
#include "targets/remote/survey.h"

namespace covey {

struct Member {
  std::string name;
  std::unique_ptr<Session> session;
  HostFacts facts;
  Presence presence;
  KeeperReport keeper;
  std::string problem;  // It is not to be used.
};

// A host gets a moment to take back what was begun there, unless its session has been taken.
class Roster : public std::vector<Member> {
 public:
  Roster() = default;
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster() { dismiss(); }

  // Does it for all that have no problem, at once. What it throws becomes that host's problem.
  void ask_all(const std::function<void(Member&)>& work);
  // The same, and throws if any has a problem then.
  void require(const std::function<void(Member&)>& work);
  void dismiss();
};

// What is to be found out on each host about this job.
SurveyRequest survey_for(const Gang& gang);

// Gives the hosts a problem that lack a program or a package which others have, or whose major or
// minor version of one differs from most others'. Without `refuses`, and for smaller differences,
// this returns remarks.
Strings compare_versions(Roster& hosts, bool refuses);

// One host is most likely to blame.
class OutOfReach : public Error {
 public:
  OutOfReach(const std::string& problem, std::string odd_host)
      : Error(problem, kExitUnavailable), host(std::move(odd_host)) {}

  std::string host;
};

// Starts their keepers, and finds the addresses at which they reach each other: on `interface`, if
// that is given. Throws PassingError if a host no longer has its `gpus` free, and OutOfReach.
struct KeeperTerms {
  SshSettings ssh;
  std::string path;  // Of the job's directory on all of them.
  std::string holder;
  std::string interface;
  size_t head = 0;
  std::vector<int> gpus;  // By host. May be shorter.
};
StandingTerms start_keepers(Roster& hosts, const KeeperTerms& terms);

}  // namespace covey
