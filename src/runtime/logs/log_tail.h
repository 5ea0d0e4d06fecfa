#pragma once

#include "runtime/logs/log_printer.h"
#include "runtime/logs/log_reader.h"

namespace covey {

LogReader::Sink into(LogPrinter& printer);

// The reader moves to the last `count` lines. Returns how many lines a printer then has to skip.
size_t seek_tail(LogReader& reader, size_t count, const LogPrinter::Options& options);

}  // namespace covey
