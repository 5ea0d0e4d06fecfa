#include "core/simulation/csv.h"

#include <algorithm>

namespace covey {

bool CsvReader::next(CsvRow& row) {
  while (!text_.empty()) {
    row.cells.clear();
    row.line = line_;
    row.has_open_quote = false;
    // Without the space it is data: a spreadsheet's #N/A, or a job called #12.
    if (text_.starts_with("# ") || text_.starts_with("#\n")) {
      text_.remove_prefix(std::min(text_.find('\n'), text_.size()));
    } else {
      do {
        row.cells.push_back(take_cell(row));
      } while (take(separator_));
    }
    if (take('\n')) ++line_;
    if (!std::ranges::all_of(row.cells, &std::string::empty)) return true;
  }
  return false;
}

std::string CsvReader::take_cell(CsvRow& row) {
  take_while(text_, " ");
  std::string cell = take('"') ? take_quoted(row) : "";
  const auto* end =
      std::ranges::find_if(text_, [&](char c) { return c == separator_ || c == '\n'; });
  cell.append(text_.begin(), end);
  text_ = {end, text_.end()};
  if (contains(cell, "\u00A0")) cell = replace_all(cell, "\u00A0", " ");
  return std::string(trim(cell));
}

std::string CsvReader::take_quoted(CsvRow& row) {
  std::string cell;
  while (true) {
    const size_t end = std::min(text_.find('"'), text_.size());
    cell += text_.substr(0, end);
    text_.remove_prefix(end);
    row.has_open_quote = !take('"');
    if (!take('"')) break;
    cell += '"';
  }
  line_ += static_cast<int>(std::ranges::count(cell, '\n'));
  return cell;
}

bool CsvReader::take(char wanted) {
  if (!text_.starts_with(wanted)) return false;
  text_.remove_prefix(1);
  return true;
}

}  // namespace covey
