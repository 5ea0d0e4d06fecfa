#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/text.h"
#include "runtime/agent/metric_lines.h"

namespace covey {

class SecretRuns;

inline constexpr std::string_view kMask = "***";

// Replaces secrets in a stream, wherever its chunks happen to be cut.
//
// A secret is found as a reader would see it: through colour codes, and where a program has folded
// it over lines or cut it short. Any run of a token's bytes is masked, wherever in it that starts.
//
// A plain word or a common number also turns up by chance. Such a number is masked only where it is
// the whole number, and neither is masked where a metric is read from it.
class Masker {
 public:
  // `secrets` come from forms_of_secrets(), must outlive the masker, and stay as they are once it
  // has been fed.
  explicit Masker(const Strings& secrets, const Strings& metric_patterns = {})
      : secrets_(&secrets), metrics_(secrets.empty() ? Strings() : metric_patterns) {}

  // Holds back an ending that may be the start of a secret. The result lasts until the next call,
  // and no longer than `chunk`.
  std::string_view feed(std::string_view chunk);
  std::string_view finish();

 private:
  std::string_view release(std::string_view text, bool is_last);

  const Strings* secrets_;
  std::shared_ptr<const SecretRuns> runs_;
  MetricLines metrics_;
  std::string held_;
  std::string joined_;
  std::string result_;
  size_t shown_ = 0;    // This much of held_ is already out, and is kept to be searched again.
  size_t hidden_ = 0;   // This much of held_ belongs to a secret whose mask is already out.
  char before_ = '\n';  // The last visible character before held_.
};

// What to look for, given secrets' values: each itself and, since programs print files line by
// line, each of its longer lines, also as Python and JSON escape them. A number of up to three
// characters is left out. All output is full of those, and the masks would give the number away.
Strings forms_of_secrets(const Strings& values);

// Whether the form is so short a number or word that output may have it by chance.
bool is_commonplace(std::string_view form);

// For a text that is there whole.
std::string mask_secrets(std::string_view text, const Strings& forms);

}  // namespace covey
