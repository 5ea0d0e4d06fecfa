#include "runtime/logs/log_tail.h"

#include <algorithm>

namespace covey {

LogReader::Sink into(LogPrinter& printer) {
  return [&printer](const Output& source, std::string_view bytes, Instant at) {
    printer.feed(source, bytes, at);
  };
}

size_t seek_tail(LogReader& reader, size_t count, const LogPrinter::Options& options) {
  reader.seek_last_lines(count);
  const uint64_t start = reader.position();
  LogPrinter counter(options, [](int, std::string_view) {});
  while (reader.read_some(into(counter))) {
  }
  counter.finish();
  reader.rewind_to(start);
  return counter.lines_seen() - std::min(counter.lines_seen(), count);
}

}  // namespace covey
