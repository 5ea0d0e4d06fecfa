#include <gtest/gtest.h>

#include <functional>

#include "base/json.h"
#include "exercise.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey::testing {
namespace {

void for_each_value(Json& value, const std::function<void(Json&)>& visit) {
  visit(value);
  if (!value.is_structured()) return;
  for (Json& item : value) for_each_value(item, visit);
}

Json documents_in(const std::string& path) {
  Diagnostics diagnostics;
  Json documents = Json::array();
  const auto parsed = parse_yaml(decode_source(path, read_file(path), diagnostics), diagnostics);
  for (const Node& document : parsed.value()) documents.push_back(node_to_json(document));
  return documents;
}

// What a fuzzer of bytes is slow to find: a well-formed file with one value of the wrong shape.
TEST(DamagedFiles, AnyValueOfTheWrongShapeIsReportedOrSurvivesConversion) {
  const Json wrong = Json::parse(R"([null, "", 0, [null], {"x": {}}])");
  size_t cases = 0;
  for (const std::string& name : list_directory(COVEY_SEEDS)) {
    Json documents = documents_in(COVEY_SEEDS "/" + name);
    for_each_value(documents, [&](Json& value) {
      // In turn, unless asked for all: that takes over a minute under the sanitizers.
      for (size_t tries = get_env("COVEY_THOROUGH") ? wrong.size() : 1; tries > 0; --tries) {
        Json replacement = wrong[cases++ % wrong.size()];
        value.swap(replacement);
        const std::string text = dump(documents);
        value.swap(replacement);
        EXPECT_NO_THROW(exercise_readers(name, text)) << text;
      }
    });
  }
  EXPECT_GT(cases, 200U);
}

}  // namespace
}  // namespace covey::testing
