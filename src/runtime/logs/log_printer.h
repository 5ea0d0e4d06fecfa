#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "runtime/logs/line_splitter.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

// Where a stream's lines go.
struct Outlet {
  int fd = -1;
  bool terminal = false;  // Control characters are made harmless, and unfinished lines drawn live.
  bool colour = false;
};

enum class LogStyle : uint8_t { kPrefixed, kJson, kRaw };

// Shows the output of many processes as whole lines, each with its process's label.
class LogPrinter final : private LineSplitter::Sink {
 public:
  using Writer = std::function<void(int fd, std::string_view text)>;
  struct Options {
    Outlet for_stdout;
    Outlet for_stderr;
    Outlet for_remarks;
    LogStyle style = LogStyle::kPrefixed;
    size_t lines_to_skip = 0;
  };

  LogPrinter(Options options, Writer writer) : options_(options), writer_(std::move(writer)) {}

  // Empty `bytes` ends the stream.
  void feed(const Output& source, std::string_view bytes, Instant at);

  // For when there is nothing more to feed just now.
  void flush();
  // Also gives out the lines that were never ended.
  void finish();

  size_t lines_seen() const { return lines_seen_; }

 private:
  struct Source {
    Output output;
    Outlet outlet;
    std::string prefix;
    LineSplitter splitter;
    Instant last_shown;
    bool is_raw_mid_line = false;
  };

  Source& source_for(const Output& output, Instant at);
  void break_off_lines();
  void line(std::string_view text, bool ends) override;
  void write(const Outlet& outlet, std::string_view text);
  void write_out();
  void draw_unfinished();

  Options options_;
  Writer writer_;
  std::map<std::string, Source> sources_;
  Source* current_ = nullptr;
  Instant current_time_;
  const Source* mid_line_ = nullptr;  // Its overlong line is on the screen, unended.
  std::string buffer_;
  int buffer_fd_ = -1;
  int live_lines_ = 0;
  int live_fd_ = -1;
  size_t lines_seen_ = 0;
};

}  // namespace covey
