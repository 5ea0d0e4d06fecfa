#include "job/spec/diagnostics.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"

namespace covey {
namespace {

constexpr size_t kMostKept = 100;

std::string_view line_of(std::string_view text, int line) {
  for (; line > 1; --line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

std::string excerpt(const Location& at) {
  constexpr size_t kWidth = 120;
  std::string_view line = line_of(at.source->text, at.line);
  auto column = static_cast<size_t>(std::max(at.column, 1) - 1);
  if (column > kWidth - 20) {
    const size_t skipped = column - kWidth / 2;
    line.remove_prefix(first_characters(line, skipped).size());
    column -= skipped;
  }
  const std::string shown = replace_all(printable(first_characters(line, kWidth)), "\t", " ");
  return format("{:>5} | {}\n      | {}^\n", at.line, shown, std::string(column, ' '));
}

}  // namespace

void Diagnostics::error(Place place, std::string message, std::string hint) {
  add({Severity::kError, std::move(place), std::move(message), std::move(hint)});
}

void Diagnostics::warning(Place place, std::string message, std::string hint) {
  add({Severity::kWarning, std::move(place), std::move(message), std::move(hint)});
}

void Diagnostics::note(Place place, std::string message, std::string hint) {
  add({Severity::kNote, std::move(place), std::move(message), std::move(hint)});
}

void Diagnostics::add(Diagnostic diagnostic) {
  const bool is_error = diagnostic.severity == Severity::kError;
  const auto repeats = [&](const Diagnostic& other) {
    return other.message == diagnostic.message && other.place.field == diagnostic.place.field &&
           other.place.location.line == diagnostic.place.location.line;
  };
  if (std::ranges::any_of(kept_, repeats)) return;
  if (is_error) {
    ++error_count_;
    failed_fields_.insert(diagnostic.place.field);
  }
  // Warnings have their own allowance, so that they cannot crowd out an error.
  if (is_error ? error_count_ > kMostKept : full()) {
    ++omitted_;
    return;
  }
  kept_.push_back(std::move(diagnostic));
}

void Diagnostics::absorb(const Diagnostics& other) {
  for (const Diagnostic& diagnostic : other.kept_) add(diagnostic);
  omitted_ += other.omitted_;
}

bool Diagnostics::full() const { return kept_.size() >= kMostKept; }

std::vector<Diagnostic> Diagnostics::sorted() const {
  std::vector<Diagnostic> result = kept_;
  std::ranges::stable_sort(result, {}, [](const Diagnostic& diagnostic) {
    const Location& at = diagnostic.place.location;
    return std::tuple(at.source ? std::string_view(at.source->name) : "", at.line, at.column);
  });
  return result;
}

std::string_view name_of(Severity severity) {
  if (severity == Severity::kError) return "error";
  return severity == Severity::kWarning ? "warning" : "note";
}

std::string render(const Diagnostic& diagnostic, bool colour) {
  const Location& at = diagnostic.place.location;
  std::string text = at.source ? printable(at.source->name) : "covey";
  if (at.line > 0) text += format(":{}:{}", at.line, at.column);
  const std::string_view severity = name_of(diagnostic.severity);
  const int hue = diagnostic.severity == Severity::kError ? 31 : 33;
  text += colour ? format(": \x1b[1;{}m{}\x1b[0m: ", hue, severity) : format(": {}: ", severity);
  if (!diagnostic.place.field.empty()) {
    text += printable(first_characters(diagnostic.place.field, 200)) + ": ";
  }
  text += diagnostic.message + "\n";
  if (at.source && at.line > 0) text += excerpt(at);
  if (!diagnostic.hint.empty()) text += "      = " + diagnostic.hint + "\n";
  return text;
}

Json diagnostics_json(const std::vector<Diagnostic>& diagnostics) {
  Json list = Json::array();
  for (const Diagnostic& found : diagnostics) {
    const Location& at = found.place.location;
    list.push_back({{"severity", name_of(found.severity)},
                    {"file", at.source ? Json(at.source->name) : Json()},
                    {"line", at.line > 0 ? Json(at.line) : Json()},
                    {"column", at.line > 0 ? Json(at.column) : Json()},
                    {"field", found.place.field},
                    {"message", found.message},
                    {"hint", found.hint}});
  }
  return list;
}

std::string suggest(std::string_view word, std::span<const std::string> choices) {
  constexpr size_t kMostListed = 30;
  constexpr size_t kMostCompared = 500;
  const auto first = [&](size_t count) { return choices.first(std::min(choices.size(), count)); };
  if (choices.empty()) return {};
  if (const auto near = nearest(word, first(kMostCompared))) {
    return format("did you mean {}?", quote(*near));
  }
  return format("choose from: {}{}", printable(join(first(kMostListed), ", ")),
                choices.size() > kMostListed ? ", ..." : "");
}

}  // namespace covey
