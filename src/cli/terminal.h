#pragma once

// Data goes to standard output and everything else to standard error.

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "job/spec/diagnostics.h"
#include "runtime/logs/log_printer.h"
#include "runtime/logs/style.h"

namespace covey {

// Thrown when whoever reads the data has stopped, as `head` does. It ends a command quietly.
struct ReaderGone {};

// Throws ReaderGone, or Error if the data cannot be written.
void print_data(std::string_view text);
void print_json(const Json& value);

// "covey: text".
std::string format_remark(std::string_view text);
void print_remark(std::string_view text);
void print_diagnostics(const Diagnostics& diagnostics);

// Honours NO_COLOR, FORCE_COLOR and TERM=dumb.
bool wants_colour(int fd);
Outlet outlet_for(int fd);

// Columns two spaces apart. Cells may hold colours.
std::string format_table(const std::vector<Strings>& rows);

// The items as JSON, or else their table.
void print_listing(const Json& items, const std::vector<Strings>& rows, bool json);

}  // namespace covey
