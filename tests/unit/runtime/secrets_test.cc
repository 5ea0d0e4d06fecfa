#include <gtest/gtest.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/agent/credentials.h"
#include "runtime/agent/masker.h"
#include "server/rest/visibility.h"
#include "support/property.h"

namespace covey::testing {
namespace {

std::string masked_stream(const Strings& values, const Strings& chunks,
                          const Strings& patterns = {}) {
  const Strings forms = forms_of_secrets(values);
  Masker masker(forms, patterns);
  std::string output;
  for (const std::string& chunk : chunks) output += masker.feed(chunk);
  return output.append(masker.finish());
}

// It also checks that the result is the same if the text comes byte by byte.
std::string masked_text(const Strings& values, const std::string& text,
                        const Strings& patterns = {}) {
  Strings bytes;
  for (const char byte : text) bytes.emplace_back(1, byte);
  std::string whole = masked_stream(values, {text}, patterns);
  EXPECT_EQ(masked_stream(values, bytes, patterns), whole);
  return whole;
}

TEST(Masker, OverlappingSecretsShareAMask) {
  EXPECT_EQ(masked_text({"abcd", "cdef"}, "1 abcdef 2 abcdabcd ab"), "1 *** 2 ****** ab");
}

TEST(Masker, HoldsBackOnlyWhatMayBecomeASecret) {
  const Strings secrets{"token"};
  Masker masker(secrets);
  EXPECT_EQ(std::string(masker.feed("go to")), "go ");
  EXPECT_EQ(std::string(masker.feed("p")), "top");
  EXPECT_EQ(std::string(masker.feed("\x1b[1m!\x1b[0m")), "\x1b[1m!\x1b[0m");
}

TEST(Masker, NoSecretSurvivesHoweverTheStreamIsCutOrColoured) {
  for_all(
      [] {
        const Strings letters{"a", "m", "1", "\n"};
        const Strings secrets{"a_" + any_text(letters, 20) + "_a",
                              "m_" + any_text(letters, 4) + "1m"};
        const Strings codes{"\x1b[1;31m", "\x1b[m", "\x1b[K"};
        const std::string plain = any_text({"a", "m", "x", "\n", secrets[0], secrets[1]}, 12);
        std::string text;
        for (const std::string& piece : any_chunks(plain)) text += piece + any_text(codes, 2);
        const std::string output = masked_stream(secrets, any_chunks(text));
        require_equal(output, masked_stream(secrets, {text}));
        for (const std::string& secret : secrets)
          require(!contains(printable(output), printable(secret)), output);
        require(std::ranges::count(output, 'x') == std::ranges::count(text, 'x'),
                "other text was lost");
      },
      500);
}

TEST(Masker, LeavesTextWithoutSecretsAsItIs) {
  for_all([] {
    const std::string text =
        any_text({"\x1b", "[", "]", "\\", "\a", "1", "m", "tok", "\n", "covey-metrics "}, 40);
    require_equal(masked_stream({"token", "4821", "a-long-secret"}, any_chunks(text)), text);
  });
}

TEST(Masker, KeepsTheColoursThatASecretHadInsideIt) {
  EXPECT_EQ(masked_text({"tok-12345"}, "\x1b[1mis tok\x1b(B\x1b[0m-12345."),
            "\x1b[1mis ***\x1b(B\x1b[0m.");
}

TEST(Masker, FindsASecretInALinkAndAcrossOne) {
  const auto link = [](const std::string& to) { return "\x1b]8;;" + to + "\x1b\\"; };
  EXPECT_EQ(masked_text({"tok-12345"}, link("http://h/tok-12345") + "tok-" + link("") + "12345"),
            link("http://h/***") + "***");
}

TEST(Masker, FindsALongSecretThatIsFoldedOrCutShort) {
  const Strings secrets{"0123456789abcdefghijklmnop"};
  EXPECT_EQ(masked_text(secrets, "│ 0123456789abcdefgh │\r\n│ ijklmnop │"), "│ *** │");
  EXPECT_EQ(masked_text(secrets, "0123456789abcdefgh… '0123456789abcdefg...'"), "***… '***...'");
  EXPECT_EQ(masked_text(secrets, "0123456789abcdefgh\nother"), "***\nother");
  EXPECT_EQ(masked_text(secrets, "0123456789abcdefgh\nit"), "***\nit");
}

constexpr std::string_view kToken = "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";

TEST(Masker, FindsEveryRunOfATokenHoweverTheStreamIsCutOrColoured) {
  const Strings secrets{std::string(kToken)};
  for (size_t first = 0; first + 8 <= kToken.size(); ++first) {
    const std::string text = format("{:>{}}| {} | b |", "", first, kToken.substr(first, 8));
    EXPECT_EQ(masked_stream(secrets, {text}), format("{:>{}}| *** | b |", "", first));
  }
  for_all([&] {
    const std::string plain = any_text(
        {"-", "\n", secrets[0], secrets[0].substr(3, 9) + "-", secrets[0].substr(20) + "-"}, 8);
    std::string text;
    for (const std::string& piece : any_chunks(plain)) text += piece + any_text({"\x1b[m"}, 1);
    const std::string output = replace_all(masked_stream(secrets, any_chunks(text)), "\x1b[m", "");
    require(std::ranges::count(output, '-') == std::ranges::count(text, '-'), output);
    for (size_t first = 0; first + 3 <= kToken.size(); ++first)
      require(!contains(output, kToken.substr(first, 3)), output);
  });
}

TEST(Masker, DelaysNoLineNorTheLastDigitsOfAProgressBar) {
  const Strings secrets{"5f2a9c1e7734b8d06e12"};
  Masker masker(secrets);
  for (const char* text : {"loss 0.34", "\rloss 0.2", " a9c1e\n", "done\n"})
    EXPECT_EQ(masker.feed(text), text);
}

TEST(Masker, LeavesTheWordsOfALongSecretAlone) {
  const std::string text = "postgres training.example.com AccountName 0.30000000000000004";
  EXPECT_EQ(masked_stream({"postgres://me:x9kQ2mZ7pL@training.example.com/db?AccountName=a",
                           "550e8400-e29b-41d4-a716-400000000000"},
                          {text + " x9kQ2mZ7pL"}),
            text + " ***");
}

TEST(Masker, FindsASecretAsPythonAndJsonEscapeIt) {
  EXPECT_EQ(masked_text({R"(a'b"c\é)"}, R"(a\'b"c\\é a'b\"c\\\u00e9 a'b\"c\\é)"), "*** *** ***");
  EXPECT_EQ(masked_text({R"(Tr0ub"4dor)", "Grüße24"},
                        R"(Tr0ub\\"4dor Tr0ub\\\"4dor Gr\xc3\xbc\xc3\x9fe24)"),
            "*** *** ***");
}

TEST(Masker, LeavesWhatAPatternReadsAndNothingElse) {
  EXPECT_EQ(
      masked_text({"1000", "training", "hunter2"},
                  "training epoch 1000: loss=1000 pw=training\npin 1000\nepoch 1: loss=1 hunter2",
                  {R"(training epoch (?P<step>\d+): loss=(?P<loss>\S+))"}),
      "training epoch 1000: loss=1000 pw=***\npin ***\nepoch 1: loss=1 ***");
}

TEST(Masker, LeavesReadingsWholeThatHaveAShortSecretByChance) {
  const std::string line = "covey-metrics @rank=1 step=4821 train/loss=0.4821 e=1e-05 n=48210\n";
  EXPECT_EQ(masked_text({"1", "4821", "covey", "train", "e", "05"}, line), line);
  const std::string longer = "covey-metrics \x1b[1mtraining_loss=0.0999999999 val_loss=1000\n";
  EXPECT_EQ(masked_text({"training", "val_loss", "99999999", "1000"}, longer), longer);
  EXPECT_EQ(masked_text({"1", "4821"}, "epoch 1: 4821.5 14821"), "epoch 1: 4821.5 14821");
}

TEST(Masker, LetsNoSecretOutAsAReading) {
  const Strings secrets{"4821", "73920174655", "hunter2", "train"};
  EXPECT_EQ(masked_text(secrets,
                        "covey-metrics a:4821.0 step=73920174655 hunter2=1 b=train\n"
                        "train=1 pin 4821."),
            "covey-metrics a:***.0 step=*** ***=1 b=***\n***=1 pin ***.");
}

TEST(Masker, LooksForEachLongLineOfASecretFile) {
  EXPECT_EQ(forms_of_secrets({"{\n  long-enough\n}\n", " \n"}),
            (Strings{"long-enough", "{\n  long-enough\n}", R"({\\n  long-enough\\n})",
                     R"({\n  long-enough\n})"}));
}

TEST(Credentials, AreKnownByTheirVariablesNames) {
  for (const char* name :
       {"HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD",
        "MYSQL_PWD", "AZURE_CLIENT_SECRET", "GITHUB_PAT", "SLURM_JWT", "npm_token"})
    EXPECT_EQ(credentials_in_variables({format("{}=/opensesame", name)}), Strings{"/opensesame"});
  for (const char* name : {"OPENAI_KEY", "HF_TOKEN_2", "SECRET_KEY_BASE"}) {
    EXPECT_EQ(credentials_in_variables({format("{}=c0ffee00c0ffee00", name)}).size(), 1U) << name;
  }
  EXPECT_EQ(credentials_in_variables({"HTTPS_PROXY=http://me:p%40ssword@proxy:3128"}),
            (Strings{"p%40ssword", "p@ssword"}));
}

TEST(Credentials, AreNotSettingsWithLikeNames) {
  EXPECT_EQ(
      credentials_in_variables(
          {"TOKENIZERS_PARALLELISM=disabled", "MAX_TOKENS=1000000000", "MAX_TOKEN=131072",
           "EOS_TOKEN=<|endoftext|>", "HF_HUB_DISABLE_IMPLICIT_TOKEN=true", "PWD=/no/where",
           "SORT_KEY=val_loss", "HF_TOKEN_PATH=/no/where/1/huggingface/token",
           "SSH_AUTH_SOCK=/tmp/ssh-XXXXab12/agent.1", "GOOGLE_APPLICATION_CREDENTIALS=/dev/null",
           "BYPASS=everything", "S3_KEY=datasets/imagenet2012/Train0001.tar",
           "OBJECT_KEY=runs/2024/resnet50", "INDEX=https://reader@host:8080/a@b"}),
      Strings{});
}

TEST(Credentials, AreTakenOutOfAGitUrl) {
  for (const char* url :
       {"https://tok3n-x@host/x.git", "https://me:tok3n-x@host/x.git",
        "https://me:a/tok3n-x@host/x.git", "https://me:a@tok3n-x@host/x.git",
        "https://host/x.git?private_token=tok3n-x", "https://host/x.git?a=b&c=tok3n-x#d"}) {
    EXPECT_EQ(without_credentials(url), "https://host/x.git");
    EXPECT_TRUE(contains(join(RepositoryUrl(url).credentials(), " "), "tok3n-x")) << url;
  }
  EXPECT_EQ(without_credentials("HTTP://token@host"), "HTTP://host");
  EXPECT_EQ(without_credentials("ssh://git:secret@host:22/x"), "ssh://git@host:22/x");
  EXPECT_EQ(without_credentials("oauth2:secret@host/x.git"), "oauth2@host/x.git");
  for (const char* url : {"git@host:team/x.git", "ssh://git@host/x", "../a@b?c", "file:///a@b",
                          "https://host:8443/@team/x.git", "http://[::1]:80/a@b"})
    EXPECT_EQ(without_credentials(url), url);
}

TEST(Visibility, EmptiesEveryKeyThatItDoesNotKnowForOtherUsers) {
  const Json job = Json::parse(R"({"owner": "ann", "cause": "exit", "new": "/a", "news": ["/a"],
      "workdir": {"path": "/a"}, "metrics": {"loss": {}}, "count": 3,
      "failures": [{"rank": 1, "host": "h"}]})");
  EXPECT_EQ(dump(as_seen_by({.user = "bob"}, job)),
            R"({"owner":"ann","cause":"exit","new":"","news":[],"workdir":null,"metrics":{},)"
            R"("count":0,"failures":[{"rank":1,"host":""}]})");
  EXPECT_EQ(dump(as_seen_by({.user = "ann"}, job)), dump(job));
  EXPECT_EQ(dump(as_seen_by({.user = "bob", .admin = true}, job)), dump(job));
}

}  // namespace
}  // namespace covey::testing
