#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"
#include "base/utf8.h"

namespace covey {

// A document as UTF-8, under the name that the user gave it.
struct Source {
  std::string name;
  std::string text;
};

struct Location {
  std::shared_ptr<const Source> source;
  int line = 0;  // From 1. 0 is the document as a whole.
  int column = 0;
};

// A value's position, and the dotted path by which the user knows it.
struct Place {
  Location location;
  std::string field;
};

enum class Severity : uint8_t { kError, kWarning, kNote };

struct Diagnostic {
  Severity severity = Severity::kError;
  Place place;
  std::string message;
  std::string hint;
};

// Collects everything that is wrong with an input, so that the user sees it all at once.
class Diagnostics {
 public:
  void error(Place place, std::string message, std::string hint = {});
  void warning(Place place, std::string message, std::string hint = {});
  void note(Place place, std::string message, std::string hint = {});
  void add(Diagnostic diagnostic);
  void absorb(const Diagnostics& other);

  bool has_errors() const { return error_count_ > 0; }
  bool has_error_at(const std::string& field) const { return failed_fields_.contains(field); }

  // In the order of the file. Only the first hundred errors and warnings are kept.
  std::vector<Diagnostic> sorted() const;
  size_t omitted() const { return omitted_; }

  // Lets callers skip costly work on hints that nobody will see.
  bool full() const;

 private:
  std::vector<Diagnostic> kept_;
  std::unordered_set<std::string> failed_fields_;
  size_t error_count_ = 0;
  size_t omitted_ = 0;
};

std::string_view name_of(Severity severity);

// `file:line:column: error: field: message`, the line with a caret, and the hint.
std::string render(const Diagnostic& diagnostic, bool colour);

// "did you mean 'x'?" if a choice is near `word`, or else the list of choices.
std::string suggest(std::string_view word, std::span<const std::string> choices);

Json diagnostics_json(const std::vector<Diagnostic>& diagnostics);

}  // namespace covey
