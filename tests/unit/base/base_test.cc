#include <gtest/gtest.h>

#include "base/shell.h"
#include "base/text.h"
#include "base/time.h"
#include "base/utf8.h"
#include "support/property.h"
#include "system/os/capture.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

TEST(Duration, ReadsEveryDocumentedForm) {
  for (const auto& [text, length] : {std::pair<const char*, Duration>{"90", 90s},
                                     {"90s", 90s},
                                     {"1h30m", 90min},
                                     {" 1h 30m ", 90min},
                                     {"2d", 48h},
                                     {"250ms", 250ms},
                                     {"1.5h", 90min},
                                     {"0", 0s},
                                     {"36500d", 36500 * 24h}}) {
    EXPECT_EQ(parse_duration(text), length) << text;
  }
}

TEST(Duration, RefusesWhatIsAmbiguousNegativeOrEndless) {
  for (const char* text : {"", "s", "-1", "1h30", "1 2", "5min", "1..2s", "1e3", "nan", "36501d"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Duration, ReadsBackExactlyAsWritten) {
  for_all([] {
    const Duration length =
        any_int(0, 36499) * 24h + any_int(0, 86399) * 1s + any_int(0, 999999) * 1us;
    require(parse_duration(format_duration(length)) == length, format_duration(length));
  });
}

TEST(Duration, IsRoundedForPeople) {
  for (const auto& [length, text] : {std::pair<Duration, std::string>{-1s, "0.0s"},
                                     {400ms, "0.4s"},
                                     {12s, "12s"},
                                     {185s, "3m05s"},
                                     {130min, "2h10m"},
                                     {76h, "3d04h"}}) {
    EXPECT_EQ(format_elapsed(length), text);
  }
  EXPECT_EQ(format_instant(Instant(1'700'000'000'007ms)), "2023-11-14T22:13:20.007Z");
}

TEST(Suggestion, FindsTyposButNotStrangers) {
  const Strings fields{"replicas", "resources", "gracePeriod", "env"};
  for (const auto& [word, meant] : {std::pair{"replcas", "replicas"},
                                    {"rpelicas", "replicas"},
                                    {"grace_period", "gracePeriod"},
                                    {"ENV", "env"},
                                    {"banana", ""}}) {
    EXPECT_EQ(nearest(word, fields).value_or(""), meant) << word;
  }
}

TEST(Text, NumbersMustFillTheirText) {
  EXPECT_EQ(parse_integer("-12"), -12);
  for (const char* text : {"", "1x", " 1", "9223372036854775808"})
    EXPECT_FALSE(parse_integer(text)) << text;
  for (const char* text : {"", "inf", "nan", "1e999"}) EXPECT_FALSE(parse_decimal(text)) << text;
}

TEST(Text, SplitKeepsEmptyPieces) {
  EXPECT_EQ(split(",a,,", ','), (Strings{"", "a", "", ""}));
  EXPECT_TRUE(split("", ',').empty());
}

TEST(Utf8, RefusesOverlongSurrogateAndCutCharacters) {
  for (const char* bytes : {"\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                            "\xF4\x90\x80\x80", "\xE2\x82", "\xFF"}) {
    EXPECT_EQ(valid_utf8_size(std::string("é") + bytes), 2U);
  }
}

TEST(Utf8, EncodesBothSidesOfEverySizeBoundary) {
  std::string text;
  for (const char32_t code : U"\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF") {
    if (code != 0) append_utf8(text, code);
  }
  EXPECT_EQ(text, "\x7F\u0080\u07FF\u0800\uFFFF\U00010000\U0010FFFF");
  EXPECT_EQ(valid_utf8_size(text), text.size());
  EXPECT_EQ(count_characters(text), 7U);
  EXPECT_EQ(first_characters(text, 2), "\x7F\u0080");
}

TEST(Printable, KeepsColoursOnlyWhenAsked) {
  const std::string text = "\x1b[31mred\x1b[2J\tx\a";
  EXPECT_EQ(printable(text), "red\tx\uFFFD");
  EXPECT_EQ(printable(text, Colours::kKeep), "\x1b[31mred\tx\uFFFD");
}

TEST(Printable, TurnsAnyBytesIntoTextWithoutControls) {
  for_all([] {
    const std::string text = printable(any_bytes());
    require(valid_utf8_size(text) == text.size(), "invalid UTF-8");
    require(text.find_first_of("\x1b\r\n\a\b\x7F") == std::string::npos, "a control survived");
  });
}

// Each case starts a shell.
constexpr int kCasesForEachSetting = 25;

std::string output_of(const std::string& script) {
  const Captured run =
      capture({{"/bin/sh", "-c", script}, {"PATH=/usr/bin:/bin"}}, "", {30s, 1 << 16});
  return run.output + run.errors;
}

// Harmless even if the shell does read it.
std::string any_value() {
  return any_text({"a", "2", " ", "\t", "\n", "'", "\"", "\\", "$", "`",   "$(echo x)", "${v}",
                   ";", "#", "(", ")",  "}",  "~", "=",  "-",  "é", "EOF", "EO",        "!"},
                  4);
}

// The script with `value` in place of its `@`. Absent if the value is refused.
std::optional<std::string> filled(std::string_view code, const std::string& value) {
  const size_t at = code.find('@');
  ShellScript script;
  script.append_code(code.substr(0, at));
  if (!script.append_data(value, at + 1 < code.size() ? code[at + 1] : ' ')) return std::nullopt;
  script.append_code(code.substr(at + 1));
  return script.text();
}

struct Setting {
  const char* script;
  const char* output = "[@]";
};

TEST(Shell, AnyValueArrivesUnchangedInWordsAndQuotes) {
  for (const Setting& setting :
       std::initializer_list<Setting>{{"printf '[%s]' @"},
                                      {"printf '[%s]' '@'"},
                                      {R"sh(printf '[%s]' "@")sh"},
                                      {"v=1; printf '[%s]' $v@", "[1@]"},
                                      {R"sh(v=1; printf '[%s]' "$v@")sh", "[1@]"},
                                      {R"sh(v=@; printf '[%s]' "$v")sh"},
                                      {"printf '[%s]' @>&1"},
                                      {R"sh(printf %s "$(printf '[%s]' @)")sh"},
                                      {R"sh(printf %s "$(printf '[%s]' "@")")sh"},
                                      {R"sh(printf %s "$(case a in a) printf '[%s]' @;; esac)")sh"},
                                      {R"sh(printf %s "$(case a in (a) :;; b) :;; esac)[@]")sh"},
                                      {R"sh(printf %s "$(: case a)[@]")sh"},
                                      {R"sh(printf %s "$((1 + (2)))[@]")sh", "3[@]"},
                                      {"# it's a comment\nprintf '[%s]' @"},
                                      {"cat <<EOF\nit's\nEOF\nprintf '[%s]' @", "it's\n[@]"},
                                      {"cat <<-EOF\n\tEOF\nprintf '[%s]' @"},
                                      {"printf x # @", "x"}}) {
    for_all(
        [&] {
          const std::string value = any_value();
          const auto script = filled(setting.script, value);
          require(script.has_value(), std::string("refused in ") + setting.script);
          require_equal(*script + output_of(*script),
                        *script + replace_all(setting.output, "@", value));
        },
        kCasesForEachSetting);
  }
}

TEST(Shell, ElsewhereAValueArrivesUnchangedOrIsRefused) {
  for (const Setting& setting :
       std::initializer_list<Setting>{{R"sh(printf '[%s]' "`printf %s @`")sh"},
                                      {R"sh(printf '[%s]' "${unset:-@}")sh"},
                                      {"cat <<EOF\n@\nEOF", "@\n"},
                                      {"cat <<'EOF'\n@\nEOF", "@\n"},
                                      {"cat <<-EOF\n\t@\n\tEOF", "@\n"},
                                      {"cat <<EOF\n  EOF\n[@]\nEOF", "  EOF\n[@]\n"}}) {
    EXPECT_TRUE(filled(setting.script, "plain-0.1")) << setting.script;
    for_all(
        [&] {
          const std::string value = any_value();
          const auto script = filled(setting.script, value);
          if (!script) return;
          require_equal(*script + output_of(*script),
                        *script + replace_all(setting.output, "@", value));
        },
        kCasesForEachSetting);
  }
}

TEST(Shell, RefusesAValueThatWouldChangeTheScript) {
  for (const auto& [code, value] : {std::pair{"echo $((@))", "v=1"},
                                    {"echo \\@", "a"},
                                    {"cat <<EOF\n@\nEOF", "EOF"},
                                    {"cat <<EOF\n@F\nEOF", "EO"},
                                    {"cat <<EOF\n@\nEOF", "Eé"},
                                    {"cat <<-EOF\n@\nEOF", "\tx"},
                                    {"cat <<EOF\n$v@\nEOF", "a"}}) {
    EXPECT_FALSE(filled(code, value)) << code;
  }
  EXPECT_EQ(filled("echo $((@ + 1))", "41"), "echo $((41 + 1))");
}

TEST(Shell, JoinedWordsSplitBackIntoThemselves) {
  for_all(
      [] {
        const Strings words{"printf", "[%s]", any_value(), any_value()};
        require_equal(output_of(shell_join(words)), "[" + words[2] + "][" + words[3] + "]");
        require(shell_commands(shell_join(words)) == std::vector<Strings>{words},
                shell_join(words));
      },
      kCasesForEachSetting);
}

TEST(Shell, OnlyALoneProgramMayBeExeced) {
  for (const char* script : {"python a.py", "./a 'x;y' >log 2>&1\n", "a \\\n b # c"}) {
    EXPECT_TRUE(is_single_program(script)) << script;
  }
  for (const char* script :
       {"", "a; b", "a | b", "a &", "a\nb", "A=1 a", "cd x", "exit 3", "! a", "$A"}) {
    EXPECT_FALSE(is_single_program(script)) << script;
  }
}

}  // namespace
}  // namespace covey::testing
