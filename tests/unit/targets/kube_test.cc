// What the Kubernetes target rests on, where a cluster would not show a fault.

#include <gtest/gtest.h>

#include "base/base64.h"
#include "base/json.h"
#include "support/property.h"
#include "system/http/url.h"
#include "system/http/websocket.h"
#include "system/os/socket.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"

namespace covey::testing {
namespace {

TEST(ObjectNames, AreLegalAndKeepLongNamesApart) {
  for_all([] {
    const auto most = static_cast<size_t>(any_int(20, 63));
    const std::string text = any_text({"a", "Z", "9", "-", "_", ".", " ", "é", "long-word"}, 40);
    const std::string name = object_name(text, most);
    require(!name.empty() && name.size() <= most && name == lower(name) &&
                only_alphanumeric_or(name, "-") && name.front() != '-' && name.back() != '-',
            name);
    const std::string start = std::string(most, 'x') + text;
    require(object_name(start + "1", most) != object_name(start + "2", most), start);
  });
}

TEST(Base64, GivesAnyBytesBack) {
  EXPECT_EQ(encode_base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(decode_base64("Zm9v\r\nYmE="), "fooba");
  EXPECT_EQ(decode_base64("Zm9v*"), std::nullopt);
  for_all([] {
    const std::string bytes = any_bytes();
    require_equal(decode_base64(encode_base64(bytes)).value_or("none"), bytes);
  });
}

TEST(Url, HasItsSchemesPortUnlessItNamesOne) {
  const auto parts = [](const char* text) {
    const auto url = parse_url(text);
    return url ? url->user + " " + url->address.text() + " " + url->path : "none";
  };
  EXPECT_EQ(parts("https://api.example/k8s/clusters/c-1/"), " api.example:443 /k8s/clusters/c-1");
  EXPECT_EQ(parts("http://a:b%40c@[::1]:3128"), "a:b@c [::1]:3128 ");
  EXPECT_EQ(parts("socks5://proxy"), "none");
}

TEST(WebSocket, ReadsMessagesWhereverTheyAreCut) {
  const std::string large(300, 'x');
  // One short message, one with a 16-bit size, and one in two frames.
  const std::string wire = std::string("\x82\x02hi\x82\x7e\x01\x2c") + large + "\x02\x01p\x80\x01q";
  for_all([&] {
    auto [ours, theirs] = make_socket_pair();
    Connection connection(std::move(ours));
    WebSocket socket(connection, "");
    std::string seen;
    for (const std::string& chunk : any_chunks(wire)) {
      write_all(theirs.get(), chunk);
      socket.receive([&](std::string_view piece, bool begins) {
        seen += (begins ? "|" : "") + std::string(piece);
      });
    }
    require_equal(seen, "|hi|" + large + "|pq");
  });
}

TEST(PodStatus, SaysWhatANodeDidToAPod) {
  const auto detail = [](const char* status) {
    const Json pod{{"spec", {{"nodeName", "n7"}}}, {"status", Json::parse(status)}};
    const auto failure = failure_of_pod(pod, "main");
    return failure ? std::string(name_of(failure->cause)) + ": " + failure->detail : "";
  };
  EXPECT_EQ(detail(R"({"phase": "Running"})"), "");
  EXPECT_EQ(detail(R"({"phase": "Failed", "reason": "Evicted", "message": "low on disk"})"),
            "node-lost: its pod was evicted: low on disk");
  EXPECT_EQ(detail(R"({"phase": "Failed", "reason": "OutOfcpu"})"),
            "node-lost: its node n7 gave it up (OutOfcpu)");
  EXPECT_EQ(detail(R"({"conditions": [{"type": "DisruptionTarget", "status": "True",
                                       "reason": "PreemptionByScheduler"}]})"),
            "node-lost: its pod was preempted");
  EXPECT_EQ(detail(R"({"containerStatuses": [{"name": "main",
                       "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}]})"),
            "out-of-memory: its container was OOMKilled");
}

}  // namespace
}  // namespace covey::testing
