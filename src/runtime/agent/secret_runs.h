#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace covey {

// Finds runs of bytes from anywhere in the random parts of long secrets, which is what is left of a
// token that a program has folded or cut. The words in a secret, as in a URL, are not looked for.
class SecretRuns {
 public:
  static constexpr size_t kSize = 8;

  struct Run {
    size_t first = std::string_view::npos;
    std::string_view secret;  // From the run's start on.
  };

  explicit SecretRuns(Strings forms);
  SecretRuns(const SecretRuns&) = delete;
  SecretRuns& operator=(const SecretRuns&) = delete;

  // Callers with the same forms share the result.
  static std::shared_ptr<const SecretRuns> of(const Strings& forms);

  // The first one that starts at `from` or later.
  Run find(std::string_view text, size_t from) const;
  // Where the longest ending of `text` starts that more input could make into a run.
  size_t start_of_unfinished(std::string_view text) const;

 private:
  static constexpr unsigned kFilterBits = 18;

  static size_t slot_of(const char* bytes);
  void add(std::string_view word);
  std::string_view first_starting_with(std::string_view bytes) const;

  Strings forms_;
  std::vector<std::string_view> runs_;  // Sorted by their first kSize bytes.
  std::bitset<size_t{1} << kFilterBits> filter_;
};

bool is_plain_number(std::string_view text);

// Whether it is a number such as 1000, 10000000 or 99999999, which output may have by chance.
bool is_common_number(std::string_view text);

}  // namespace covey
