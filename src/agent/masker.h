#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace covey {

inline constexpr std::string_view kMask = "***";

// Replaces secrets in a stream, wherever its chunks happen to be cut.
class Masker {
 public:
  // `secrets` must outlive the masker, and none may be empty.
  explicit Masker(const Strings& secrets) : secrets_(&secrets) {}

  // Holds back an ending that may be the start of a secret. The result lasts until the next call.
  std::string_view feed(std::string_view chunk);
  std::string_view finish();

 private:
  size_t undecided_from() const;
  std::string_view release(size_t end);

  const Strings* secrets_;
  std::string held_;
  std::string result_;
  size_t hidden_ = 0;  // This much of held_ belongs to a secret whose mask is already out.
};

// What to look for, given a secret's value: itself and, since programs print files line by line,
// each of its longer lines.
Strings forms_of_secret(std::string_view value);

}  // namespace covey
