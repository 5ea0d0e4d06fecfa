#include <gtest/gtest.h>

#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"
#include "job/spec/limits.h"
#include "support/jobs.h"
#include "support/property.h"

namespace covey::testing {
namespace {

std::vector<Node> parse(const std::string& bytes, Diagnostics& diagnostics) {
  const auto source = decode_source("job.yaml", bytes, diagnostics);
  return source ? parse_yaml(source, diagnostics).value_or(std::vector<Node>{})
                : std::vector<Node>{};
}

// Each document as JSON, or else the errors.
std::string read(const std::string& bytes) {
  Diagnostics diagnostics;
  Strings documents;
  for (const Node& node : parse(bytes, diagnostics)) documents.push_back(dump(node_to_json(node)));
  return diagnostics.has_errors() ? summary(diagnostics) : join(documents, " ");
}

std::string errors_in(const std::string& bytes) {
  Diagnostics diagnostics;
  parse(bytes, diagnostics);
  return summary(diagnostics);
}

std::string repeated(const std::string& piece, size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

template <typename Unit>
std::string encoded(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof unit - 1 - i : i)));
    }
  }
  return bytes;
}

TEST(Yaml, CountsColumnsInCharacters) {
  Diagnostics diagnostics;
  const Node document = parse("# top\né: [${{ x }}, é, last]", diagnostics).at(0);
  const Node& last = document.entries.at(0).value.items.at(2);
  EXPECT_EQ(document.entries[0].key_location.line, 2);
  EXPECT_EQ(last.text, "last");
  EXPECT_EQ(last.location.column, 18);
}

TEST(Yaml, TypesScalarsAsKubernetesDoes) {
  EXPECT_EQ(read("[0400, 0x1F, 1_000, -3, 1.5, yes, Off, ~, 'yes', !!str 1, 1.2.3, nan]"),
            R"([256,31,1000,-3,1.5,true,false,null,"yes","1","1.2.3","nan"])");
}

TEST(Yaml, AllowsParametersInFlowCollections) {
  EXPECT_EQ(read("a: [${{ x }}, {b: --lr=${{lr}}}]"), R"({"a":["${{ x }}",{"b":"--lr=${{lr}}"}]})");
}

TEST(Yaml, SkipsEmptyDocuments) {
  EXPECT_EQ(read("---\n---\na: 1\n---\n# no\n---\n[b]"), R"({"a":1} ["b"])");
}

TEST(Yaml, ExpandsAliasesWithinTheirDocumentOnly) {
  EXPECT_EQ(read("a: &x [1]\nb: *x"), R"({"a":[1],"b":[1]})");
  EXPECT_CONTAINS(read("a: &x 1\n---\nb: *x"), "3:4 : there is no anchor 'x' above");
  EXPECT_CONTAINS(read("a: &x [*x]"), "there is no anchor 'x' above");
}

TEST(Yaml, OwnKeysWinOverMergedOnesAndEarlierMergesOverLater) {
  EXPECT_EQ(read("{a: 0, <<: [{a: 1, b: 1, d: 1}, {b: 2, c: 2}], d: 0}"),
            R"({"a":0,"b":1,"c":2,"d":0})");
  EXPECT_EQ(read("'<<': 1"), R"({"<<":1})");
  EXPECT_EQ(read("<<: 1"), "1:5 : '<<' merges a map or a list of maps");
}

TEST(Yaml, ADuplicateKeyNamesBothLines) {
  EXPECT_EQ(read("a:\n- b: 1\n  b: 2"),
            "3:3 a[0].b: duplicate key, first given on line 2 (keep one of the two)");
}

TEST(Yaml, SyntaxErrorsComeWithAdvice) {
  EXPECT_CONTAINS(read("a:\n\tb: 1"), "(indent with spaces, not tabs)");
  EXPECT_CONTAINS(read("a: echo b: c"), "1:10 : invalid YAML");
  EXPECT_CONTAINS(read("a: {{ b }}"), "parameters are written ${{ name }}");
  EXPECT_CONTAINS(read("a: 1\né: \x01"), "2:4 : control characters");
}

TEST(Yaml, ReadsEveryEncodingWithOrWithoutAMark) {
  const std::string expected = R"({"a":"é😀","b":1})";
  const std::u16string_view utf16 = u"\uFEFFa: é😀\r\nb: 1";
  const std::u32string_view utf32 = U"\uFEFFa: é😀\r\nb: 1";
  EXPECT_EQ(read("\uFEFFa: é😀\rb: 1\r\n\x1A"), expected);
  for (const bool big_endian : {false, true}) {
    for (const size_t skipped : {0U, 1U}) {
      EXPECT_EQ(read(encoded(utf16.substr(skipped), big_endian)), expected);
      EXPECT_EQ(read(encoded(utf32.substr(skipped), big_endian)), expected);
    }
  }
}

TEST(Yaml, PointsAtBytesThatAreNotText) {
  EXPECT_CONTAINS(read("a: 1\nb: caf\xE9"), "2:7 : this is not UTF-8");
  EXPECT_CONTAINS(read(encoded<char16_t>(u"a: \xD83Dx", false)), "1:4 : this is not UTF-8");
}

TEST(Yaml, ReadsJsonThatIsNotQuiteYaml) {
  EXPECT_EQ(read("\t{\n\t\"a\":\"\\ud83d\\ude00\\/\\\\ud83d\"\n}\t\n"), R"({"a":"😀/\\ud83d"})");
  const std::string bare = "[\"\\\" \x7F \u0085 \u2028 \u2029 \uFFFF \"]";
  EXPECT_EQ(read(bare), bare);
}

TEST(YamlLimit, AFileMayHaveFourMebibytes) {
  Diagnostics diagnostics;
  EXPECT_TRUE(decode_source("a", std::string(kMaxSpecBytes, 'a'), diagnostics));
  EXPECT_CONTAINS(errors_in(std::string(kMaxSpecBytes + 1, 'a')), "limit of 4 MiB");
}

TEST(YamlLimit, NestingMayBeSixtyFourDeepWithAliasesExpanded) {
  const auto nested = [](size_t depth, const std::string& core) {
    return repeated("[", depth) + core + repeated("]", depth);
  };
  EXPECT_EQ(errors_in(nested(64, "1")), "");
  EXPECT_CONTAINS(errors_in(nested(65, "1")), "1:65 : the file is past the limit of nesting 64");
  const std::string anchor = "a: &a " + nested(30, "1") + "\nb: ";
  EXPECT_EQ(errors_in(anchor + nested(33, "*a")), "");
  EXPECT_CONTAINS(errors_in(anchor + nested(34, "*a")), "nesting 64");
}

TEST(YamlLimit, AFileMayHaveAHundredThousandNodesWithAliasesExpanded) {
  const std::string all_but_999 = "[&a [" + repeated("1,", 999) + "]" + repeated(",*a", 98);
  EXPECT_EQ(errors_in(all_but_999 + repeated(",1", 999) + "]"), "");
  EXPECT_CONTAINS(errors_in(all_but_999 + repeated(",1", 1000) + "]"), "100,000 nodes");
}

TEST(YamlLimit, AliasesMayExpandToThirtyTwoMebibytes) {
  const std::string full =
      "[&a " + std::string(kMaxExpandedBytes / 512, 'a') + repeated(",*a", 511);
  EXPECT_EQ(errors_in(full + "]"), "");
  EXPECT_CONTAINS(errors_in(full + ",a]"), "32 MiB");
}

TEST(Yaml, AnyInputIsReadOrRefusedWithARenderableError) {
  const Strings pieces{"a",   ": ", "\n", "  ", "- ", "[",  "]",       "{",     "}",  ",",
                       "&a ", "*a", "<<", "\"", "'",  "\\", "\\ud83d", "${{",   "}}", "|",
                       "---", "? ", "!",  "#",  "\t", "é",  "\x7F",    "\u0085"};
  for_all(
      [&] {
        const std::string bytes = any_bool() ? any_bytes() : any_text(pieces, 16);
        Diagnostics diagnostics;
        const auto source = decode_source("job.yaml", bytes, diagnostics);
        require((source && parse_yaml(source, diagnostics)) || diagnostics.has_errors(),
                "silent refusal");
        for (const Diagnostic& diagnostic : diagnostics.sorted()) {
          require(render(diagnostic, false).starts_with("job.yaml:"), render(diagnostic, false));
        }
      },
      1500);
}

}  // namespace
}  // namespace covey::testing
