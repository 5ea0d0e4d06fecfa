#include "support/property.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <stdexcept>

namespace covey::testing {

void for_all(const std::function<void()>& property, int cases) {
  setenv("RC_PARAMS", "seed=1", 0);
  rc::detail::TestParams params = rc::detail::configuration().testParams;
  params.maxSuccess = params.maxSuccess * cases / 100;
  const auto result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata{}, params);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ADD_FAILURE() << message.str();
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void require_equal(const std::string& actual, const std::string& expected) {
  if (actual == expected) return;
  throw std::runtime_error("got " + ::testing::PrintToString(actual) + "\nnot " +
                           ::testing::PrintToString(expected));
}

int any_int(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

std::string any_bytes() {
  std::string bytes;
  for (int left = any_int(0, 24); left > 0; --left) bytes += static_cast<char>(any_int(0, 255));
  return bytes;
}

std::string any_text(const Strings& pieces, int most) {
  std::string text;
  for (int left = any_int(0, most); left > 0; --left) {
    text += pieces[static_cast<size_t>(any_int(0, static_cast<int>(pieces.size()) - 1))];
  }
  return text;
}

Strings any_chunks(std::string_view text) {
  Strings chunks;
  while (!text.empty()) {
    chunks.emplace_back(text.substr(0, static_cast<size_t>(any_int(1, 7))));
    text.remove_prefix(chunks.back().size());
  }
  return chunks;
}

}  // namespace covey::testing
