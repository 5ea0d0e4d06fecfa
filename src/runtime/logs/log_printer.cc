#include "runtime/logs/log_printer.h"

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/logs/log_index.h"
#include "runtime/logs/style.h"

namespace covey {
namespace {

constexpr size_t kBufferBytes = size_t{64} << 10U;
constexpr int kMostLiveLines = 8;
constexpr size_t kLongestLiveLine = 1000;
// Where a progress bar cannot be redrawn, its state is printed this often.
constexpr Duration kProgressInterval = std::chrono::seconds(10);

std::string prefix_for(const Output& output, bool colour) {
  if (is_remark(output)) return styled("covey:", Style::kBold, colour) + " ";
  const std::string label = "[" + label_of(output.id) + "]";
  if (!colour) return label + " ";
  constexpr std::array kHues{36, 32, 35, 34, 33, 96, 92, 95, 94, 93};
  const ProcessId& id = output.id;
  const size_t turn = id.rank ? static_cast<size_t>(*id.rank)
                              : std::hash<std::string>()(id.role) + static_cast<size_t>(id.replica);
  return format("\x1b[{}m{}\x1b[0m ", kHues.at(turn % kHues.size()), label);
}

std::string json_line(const Output& output, std::string_view text, Instant at) {
  const ProcessId& id = output.id;
  Json json{{"time", format_instant(at)}, {"attempt", id.attempt}};
  if (is_remark(output)) {
    json["stream"] = "covey";
  } else {
    json.update({{"role", id.role},
                 {"replica", id.replica},
                 {"process", id.process},
                 {"rank", id.rank},
                 {"stream", name_of(output.stream)}});
  }
  json["text"] = text;
  return dump(json) + "\n";
}

// A colour that the process left on must not run into the next line.
std::string for_terminal(std::string_view text, bool colour) {
  std::string shown = printable(text, colour ? Colours::kKeep : Colours::kDrop);
  if (contains(shown, "\x1b")) shown += "\x1b[0m";
  return shown;
}

}  // namespace

LogPrinter::Source& LogPrinter::source_for(const Output& output, Instant at) {
  const auto [entry, is_new] = sources_.try_emplace(log_file_of(output));
  if (is_new) {
    Outlet outlet = output.stream == Stream::kStdout ? options_.for_stdout : options_.for_stderr;
    if (is_remark(output)) outlet = options_.for_remarks;
    entry->second = {output, outlet, prefix_for(output, outlet.colour), {}, at};
  }
  return entry->second;
}

void LogPrinter::feed(const Output& source, std::string_view bytes, Instant at) {
  if (is_side_stream(source)) return;
  if (is_gap_remark(source)) break_off_lines();
  current_ = &source_for(source, at);
  current_time_ = at;
  LineSplitter& splitter = current_->splitter;
  if (bytes.empty()) {
    splitter.finish(*this);
    sources_.erase(log_file_of(source));
  } else if (options_.style == LogStyle::kRaw) {
    if (is_gap_remark(source)) write(current_->outlet, current_->prefix + std::string(bytes));
    if (is_remark(source)) return;
    write(current_->outlet, bytes);
    current_->is_raw_mid_line = !bytes.ends_with('\n');
  } else {
    splitter.feed(bytes, *this);
    if (splitter.is_redrawn() && !current_->outlet.terminal &&
        at - current_->last_shown >= kProgressInterval && !splitter.unfinished().empty()) {
      line(splitter.unfinished(), true);
    }
  }
}

void LogPrinter::break_off_lines() {
  for (auto& [name, source] : sources_) {
    current_ = &source;
    if (source.is_raw_mid_line) write(source.outlet, "\n");
    source.splitter.break_off(*this);
  }
  sources_.clear();
}

void LogPrinter::line(std::string_view text, bool ends) {
  current_->last_shown = current_time_;
  const bool skipped = lines_seen_ < options_.lines_to_skip;
  if (ends) ++lines_seen_;
  if (skipped) return;
  const Outlet& outlet = current_->outlet;
  if (options_.style == LogStyle::kJson) {
    write(outlet, json_line(current_->output, text, current_time_));
    return;
  }
  if (mid_line_ != current_) {
    if (mid_line_ != nullptr) write(mid_line_->outlet, "\n");
    write(outlet, current_->prefix);
  }
  if (outlet.terminal) {
    write(outlet, for_terminal(text, outlet.colour));
  } else {
    write(outlet, text);
  }
  if (ends) buffer_ += '\n';
  mid_line_ = ends ? nullptr : current_;
  if (buffer_.size() >= kBufferBytes) write_out();
}

void LogPrinter::write(const Outlet& outlet, std::string_view text) {
  if (outlet.fd != buffer_fd_ || (options_.style == LogStyle::kRaw && !buffer_.empty()))
    write_out();
  buffer_fd_ = outlet.fd;
  buffer_ += text;
}

void LogPrinter::write_out() {
  if (live_lines_ > 0) {
    const int above = std::exchange(live_lines_, 0) - 1;
    writer_(live_fd_, above > 0 ? format("\r\x1b[{}A\x1b[J", above) : "\r\x1b[J");
  }
  if (!buffer_.empty()) writer_(buffer_fd_, buffer_);
  buffer_.clear();
}

// Progress bars and prompts stand below the finished lines, and are drawn again after each change.
void LogPrinter::draw_unfinished() {
  std::string drawing;
  for (const auto& [name, source] : sources_) {
    const std::string_view text = source.splitter.unfinished();
    if (!source.outlet.terminal || text.empty() || live_lines_ == kMostLiveLines) continue;
    if (live_lines_++ > 0) drawing += '\n';
    drawing += source.prefix +
               for_terminal(first_characters(text, kLongestLiveLine), source.outlet.colour);
    live_fd_ = source.outlet.fd;
  }
  // With wrapping off, each takes one row whatever its width.
  if (live_lines_ > 0) writer_(live_fd_, "\x1b[?7l" + drawing + "\x1b[?7h");
}

void LogPrinter::flush() {
  write_out();
  if (options_.style == LogStyle::kPrefixed && mid_line_ == nullptr) draw_unfinished();
}

void LogPrinter::finish() {
  for (auto& [name, source] : sources_) {
    current_ = &source;
    source.splitter.finish(*this);
  }
  sources_.clear();
  write_out();
}

}  // namespace covey
