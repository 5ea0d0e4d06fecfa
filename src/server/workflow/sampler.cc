#include "server/workflow/sampler.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "job/spec/search_space.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "system/os/user.h"

namespace covey {

COVEY_JSON_MEMBERS(Sampler::User, unix_user, environment, directory, python)

namespace {

constexpr const char* kSamplerScript =
#include "optuna_sampler_text.h"
    ;
constexpr int kSamplerOrderFd = 3;
constexpr Duration kSamplerPatience = std::chrono::minutes(10);
constexpr size_t kLongestSample = size_t{8} << 20U;

}  // namespace

std::string python_in(const std::string& command) {
  for (const Strings& words : shell_commands(command)) {
    for (const std::string& word : words) {
      const std::string name = word.substr(word.rfind('/') + 1);
      if (name.starts_with("python") &&
          name.find_first_not_of("0123456789.", 6) == std::string::npos)
        return word;
    }
  }
  return "python3";
}

Sampler::Sampler(Sweep sweep, MemberKey first, const User& user)
    : sweep_(std::move(sweep)), errors_(memory_file("")) {
  Fd theirs;
  std::tie(socket_, theirs) = make_socket_pair();
  const Fd order = memory_file(dump(user));
  pid_ = spawn({.argv = {"covey", "__sample"},
                .workdir = "/",
                .descriptors = {theirs.get(), -1, errors_.get(), order.get()},
                .executable = "/proc/self/exe"});
  // With the same seed, one that takes over would begin with the same trials again.
  unsent_ = dump({{"params", Json(sweep_)["params"]},
                  {"parallel", sweep_.parallel},
                  {"seed", sweep_.seed.value_or(0) + first}}) +
            "\n";
}

Sampler::~Sampler() {
  kill(pid_, SIGKILL);
  wait_for(pid_);
}

void Sampler::ask(MemberKey key, const Workflow& search) {
  for (; next_unseen_ <= key; ++next_unseen_) untold_.insert(next_unseen_);
  Json ended = Json::array();
  std::erase_if(untold_, [&](MemberKey other) {
    const WorkflowMember& trial = search.members().at(other);
    if (trial.stage != WorkflowMember::Stage::kEnded) return false;
    const bool has_cost = trial.value && trial.phase != Phase::kFailed;
    if (!trial.id.empty()) {
      ended.push_back(
          {{"key", other},
           {"params", trial.params},
           {"diverged", trial.has_diverged},
           {"cost", has_cost ? Json(sweep_.goal.value().cost_of(*trial.value)) : Json()}});
    }
    return true;
  });
  unsent_ += dump({{"key", key}, {"ended", std::move(ended)}}) + "\n";
  asked_ = key;
  asked_at_ = now();
}

void Sampler::fail(const std::string& otherwise) const {
  constexpr uint64_t kTail = 500;
  const uint64_t size = file_size(errors_.get());
  std::string said;
  read_at(errors_.get(), size - std::min(size, kTail), kTail, said);
  said = trim(said);
  throw Error("Optuna gave no trial: " +
              (said.empty() ? otherwise : said.substr(said.rfind('\n') + 1)));
}

std::optional<Params> Sampler::point_for(MemberKey key, const Workflow& search) {
  if (!asked_) ask(key, search);
  if (asked_ != key) return std::nullopt;
  const ssize_t sent =
      send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  unsent_.erase(0, static_cast<size_t>(std::max<ssize_t>(sent, 0)));
  std::array<char, 65536> buffer;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN)) fail("its process has ended");
  unread_.append(buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
  if (now() > asked_at_ + kSamplerPatience || unread_.size() > kLongestSample)
    fail("it did not answer in 10 minutes");
  if (!unread_.ends_with('\n')) return std::nullopt;
  const auto is_flat = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    return depth < 2;
  };
  const Json values = Json::parse(std::exchange(unread_, {}), is_flat, false);
  Params point;
  for (const SweepParam& param : sweep_.params) {
    const bool is_list = param.kind == SweepParam::Kind::kList;
    const Json value =
        values.is_array() && values.size() == sweep_.params.size() ? values[point.size()] : Json();
    if (is_list ? !value.is_string() : !value.is_number()) fail("its answer makes no sense");
    point.emplace_back(param.name,
                       is_list ? value.get<std::string>() : range_value_text(param, value));
  }
  asked_.reset();
  has_answered_ = true;
  return point;
}

int start_sampler_as_ordered() {
  const Json order = Json::parse(read_all(Fd(kSamplerOrderFd).get()), nullptr, false);
  if (!order.is_object()) throw Error("only a Covey server runs this command");
  const auto user = order.get<Sampler::User>();
  if (!user.unix_user.empty()) {
    const std::optional<Account> account = find_account(user.unix_user);
    if (!account) throw Error("the job's Unix user no longer exists");
    become_user(*account);
  }
  replace_environment(user.environment);
  // The command's own may be in an image, or on another machine.
  for (const std::string& name : {user.python, std::string("python3")}) {
    if (const auto python = find_program(name, get_env("PATH").value_or(""), user.directory)) {
      const bool is_relative = !python->starts_with('/');
      replace_with({is_relative ? user.directory + "/" + *python : *python, "-c", kSamplerScript});
    }
  }
  throw Error("there is no python3 on the PATH of the server's machine");
}

}  // namespace covey
