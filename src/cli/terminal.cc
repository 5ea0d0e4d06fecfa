#include "cli/terminal.h"

#include <unistd.h>

#include <cerrno>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/fd.h"
#include "system/os/progress_bar.h"
#include "system/os/system.h"

namespace covey {

void print_data(std::string_view text) {
  if (write_all(STDOUT_FILENO, text)) return;
  if (errno == EPIPE) throw ReaderGone{};
  throw_errno("cannot write to standard output");
}

void print_json(const Json& value) {
  print_data(dump(value, isatty(STDOUT_FILENO) != 0 ? 2 : -1) + "\n");
}

std::string format_remark(std::string_view text) {
  // A server's rendered errors have it already.
  if (text.starts_with("covey: ")) return std::string(text) + "\n";

  return format("{} {}\n", styled("covey:", Style::kBold, wants_colour(STDERR_FILENO)), text);
}

void print_remark(std::string_view text) { write_all(STDERR_FILENO, format_remark(text)); }

void print_diagnostics(const Diagnostics& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics.sorted()) {
    text += render(diagnostic, wants_colour(STDERR_FILENO));
  }
  if (diagnostics.omitted() > 0) text += format("and {} more\n", diagnostics.omitted());
  write_all(STDERR_FILENO, text);
}

Outlet outlet_for(int fd) { return {fd, is_capable_terminal(fd), wants_colour(fd)}; }

bool wants_colour(int fd) {
  if (!get_env("NO_COLOR").value_or("").empty()) return false;
  const std::string forced = get_env("FORCE_COLOR").value_or("");
  return (!forced.empty() && forced != "0") || is_capable_terminal(fd);
}

std::string format_table(const std::vector<Strings>& rows) {
  const auto width_of = [](const std::string& cell) { return count_characters(printable(cell)); };
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] + 2 - width_of(row[i]), ' ');
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

void print_listing(const Json& items, const std::vector<Strings>& rows, bool json) {
  if (json) {
    print_json(items);
  } else {
    print_data(format_table(rows));
  }
}

}  // namespace covey
