#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace covey {

inline constexpr std::string_view kMask = "***";

// Replaces secrets in a stream, wherever its chunks happen to be cut.
//
// A secret is found as a reader would see it: through colour codes, and once its first 16 bytes
// have matched, also where a program has folded it over lines or cut it short with an ellipsis.
//
// A short number or word also turns up by chance, above all in metrics. Such a number is masked
// only where it is the whole number, and such a word not in the names of a `covey-metrics` line.
class Masker {
 public:
  // `secrets` come from forms_of_secrets(), and must outlive the masker.
  explicit Masker(const Strings& secrets) : secrets_(&secrets) {}

  // Holds back an ending that may be the start of a secret. The result lasts until the next call,
  // and no longer than `chunk`.
  std::string_view feed(std::string_view chunk);
  std::string_view finish();

 private:
  std::string_view release(std::string_view text, bool is_last);

  const Strings* secrets_;
  std::string held_;
  std::string joined_;
  std::string result_;
  size_t hidden_ = 0;   // This much of held_ belongs to a secret whose mask is already out.
  char before_ = '\n';  // The last visible character before held_.
};

// What to look for, given secrets' values: each itself and, since programs print files line by
// line, each of its longer lines. A number of up to three characters is left out. All output is
// full of those, and the masks in it would give the number away.
Strings forms_of_secrets(const Strings& values);

// Whether the form is so short a number or word that output may have it by chance.
bool is_commonplace(std::string_view form);

// For a text that is there whole.
std::string mask_secrets(std::string_view text, const Strings& forms);

}  // namespace covey
