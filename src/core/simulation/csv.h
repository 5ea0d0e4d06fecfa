#pragma once

#include <string_view>

#include "base/text.h"

namespace covey {

struct CsvRow {
  Strings cells;  // Without their quotes, or spaces at either end.
  int line = 0;   // Where it starts.
  bool has_open_quote = false;
};

// Reads text whose lines end in `\n`. A quoted cell may hold separators and line ends.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  // Skips empty rows and lines that start with `# `. False at the end.
  bool next(CsvRow& row);

  char separator() const { return separator_; }

 private:
  std::string take_cell(CsvRow& row);
  std::string take_quoted(CsvRow& row);
  bool take(char wanted);

  std::string_view text_;
  char separator_;
  int line_ = 1;
};

}  // namespace covey
