#include "targets/remote/far_link.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "targets/nodes/node_dir.h"
#include "targets/remote/far_host.h"

namespace covey {

COVEY_JSON_MEMBERS(FarNote, ssh, command, is_deputy, name, output, hosts, lost, unsaved, head, path,
                   has_collection, has_files, start, terms)

namespace {

Fd copy_of(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

int turn_into_streams(Session& session, Duration patience) {
  session.tell({{"type", "streams"}, {"patience", patience}});
  return session.fd();
}

std::string far_leftovers_file(const JobDir& dir) { return dir.path + "/files/far-leftovers.json"; }

}  // namespace

Strings FarNote::voters() const {
  Strings left = hosts;
  std::erase_if(left,
                [this](const std::string& host) { return std::ranges::count(lost, host) > 0; });
  return left;
}

FarLink::FarLink(std::unique_ptr<Session> session, const JobDir& dir, FarNote note,
                 std::string path)
    : session_(std::move(session)),
      note_(std::move(note)),
      path_(std::move(path)),
      streams_(copy_of(turn_into_streams(*session_, note_.ssh.lost_after)), copy_of(session_->fd()),
               note_.ssh.lost_after),
      control_(streams_.open()) {
  const auto [workdir, output] = NodeDir{path_}.areas(note_.has_collection);
  files_.add(workdir, dir.code(), [dir] { return results_of(dir); });
  files_.add(output, note_.output);
  files_.keep_notes_in(parent_of(dir.deputy()));
}

std::shared_ptr<FarLink> FarLink::reopen(const std::string& host, const JobDir& dir,
                                         const FarNote& note, Attendant& attendant) {
  auto session = std::make_unique<Session>(host, note.ssh.in_a_hurry(), attendant);
  const Presence presence =
      session->ask({{"type", "open"}, {"name", note.name}, {"existing", true}});
  if (presence.path.empty()) return nullptr;
  if (host != note.head) session->ask({{"type", "stop"}});
  auto link = std::make_shared<FarLink>(std::move(session), dir, note, presence.path);
  link->has_copy_ = host != note.head && presence.has_collection;
  return link;
}

Json FarLink::ask(Json request) {
  request.update({{"start", note_.start},
                  {"command", note_.command},
                  {"isDeputy", note_.is_deputy},
                  {"isHead", session_->host() == note_.head},
                  {"patience", note_.ssh.lost_after}});
  const std::scoped_lock lock(asking_);
  send_frame(control_.get(), request);
  Json answer = read_frame(control_.get());
  if (answer.contains("problem"))
    throw Error(format("{}: {}", session_->host(), answer["problem"].get<std::string>()),
                kExitUnavailable);
  return answer;
}

Fd FarLink::open_feed(const FeedPlace& from) const {
  Fd feed = streams_.open();
  send_frame(feed.get(), {{"type", "feed"}, {"start", note_.start}, {"from", from}});
  return feed;
}

void FarLink::send_files() const {
  try {
    files_.update(streams_.open(), {}, true);
  } catch (const ConnectionError&) {
    throw;
  } catch (const Error& error) {
    throw Error(format("the job's files cannot be sent to {}: {}", note_.head, error.what()));
  }
}

Strings FarLink::collect(Writers writers) {
  const std::scoped_lock lock(collecting_);
  return files_.collect(streams_.open(), {}, writers);
}

bool FarLink::collect_copy() {
  if (has_copy_) ask({{"type", "offerCopy"}});
  return has_copy_ && collect(Writers::kGone).empty();
}

Strings FarLink::collect_unsaved() {
  // The first host's files have their plain names in the collection too.
  const auto place =
      static_cast<int>(std::ranges::find(note_.hosts, session_->host()) - note_.hosts.begin());
  const Contributor who{place, place == 0 ? "" : dns_label(session_->host())};
  const std::scoped_lock lock(collecting_);
  return files_.redirected(NodeDir{path_}.areas()).collect(streams_.open(), who, Writers::kGone);
}

Troubles fetch_unsaved(const JobDir& dir, FarNote& note, const std::shared_ptr<FarLink>& head,
                       Attendant& attendant) {
  Troubles troubles;
  for (const std::string& host : Strings(note.unsaved)) {
    try {
      const auto link = host == note.head ? head : FarLink::reopen(host, dir, note, attendant);
      if (!link && host == note.head) continue;
      if (const Strings remarks = link ? link->collect_unsaved() : Strings(); !remarks.empty()) {
        troubles.push_back({format("{}: {}", host, remarks.front())});
        continue;
      }
      if (link && link != head) link->ask({{"type", "clear"}});
      std::erase(note.unsaved, host);
    } catch (const Error& error) {
      troubles.push_back(
          {format("the latest files of {} could not be fetched: {}", host, error.what()), true});
    }
  }
  return troubles;
}

void note_far_leftovers(const JobDir& dir, const FarNote& note) {
  // Renaming works on a full disk too.
  (void)rename(dir.deputy().c_str(), far_leftovers_file(dir).c_str());
  try {
    write_file(far_leftovers_file(dir), dump(note));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the deputy's note says nearly as much.
  }
}

void clear_far_leftovers(const JobDir& dir, LeftOutput output) {
  struct stat file{};
  if (lstat(far_leftovers_file(dir).c_str(), &file) != 0) return;
  // It has options for ssh, which would run as whoever asks.
  if (file.st_uid != geteuid()) {
    throw Error(format("that takes the job's own credentials; run this as user {}", file.st_uid),
                kExitUnavailable);
  }
  auto note = Json::parse(read_file(far_leftovers_file(dir))).get<FarNote>();
  Attendant attendant(id_of(dir));
  const auto head = note.head.empty() ? nullptr : FarLink::reopen(note.head, dir, note, attendant);
  if (head) {
    const Json watch{{"type", "watch"}, {"known", Strings()}};
    head->ask(watch);
    const Fd feed = head->open_feed({});
    send_frame(feed.get(), encode_request(CancelRequested{"it was killed", Duration::zero()}));
    for (std::string unused; read_frame(feed.get(), &unused).at("type") != "over";) {
    }
    head->ask(watch).at("unsaved").get_to(note.unsaved);
    const Strings remarks =
        output == LeftOutput::kCollect ? head->collect(Writers::kGone) : Strings();
    if (!remarks.empty())
      throw Error(format("{}: {}", note.head, remarks.front()), kExitUnavailable);
  }
  if (output == LeftOutput::kCollect) {
    if (const Troubles troubles = fetch_unsaved(dir, note, head, attendant); !troubles.empty())
      throw Error(troubles.front().problem, kExitUnavailable);
  }
  for (const std::string& host : note.unsaved) {
    const auto link = host == note.head ? nullptr : FarLink::reopen(host, dir, note, attendant);
    if (link) link->ask({{"type", "clear"}});
  }
  if (head) head->ask({{"type", "clear"}});
  unlink(far_leftovers_file(dir).c_str());
}

std::string collector_of(const JobDir& dir) { return dir.path + "/files/collector"; }

void refresh_far_files(const JobDir& dir) {
  std::string problem;
  if (const Fd collector = try_connect(collector_of(dir)))
    read_pieces(collector.get(), [&](std::string_view piece) { problem += piece; });
  if (!problem.empty() && !exists(far_leftovers_file(dir))) throw Error(problem, kExitUnavailable);
  clear_far_leftovers(dir, LeftOutput::kCollect);
}

std::string id_of(const JobDir& dir) { return dir.path.substr(dir.path.rfind('/') + 1); }

}  // namespace covey
