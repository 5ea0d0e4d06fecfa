#pragma once

#include <string>
#include <string_view>

namespace covey {

// Cuts one stream's bytes into lines, in bounded memory. Of a line that is redrawn with `\r`, only
// the last state counts.
class LineSplitter {
 public:
  class Sink {
   public:
    virtual ~Sink() = default;
    // `ends` is false for the leading parts of a line that is too long to hold.
    virtual void line(std::string_view text, bool ends) = 0;
  };

  static constexpr size_t kLongestHeld = size_t{1} << 20U;

  void feed(std::string_view bytes, Sink& sink);
  void finish(Sink& sink);
  // The line in the making has lost its end, so only what has been given out of it is ended.
  void break_off(Sink& sink);

  // The line in the making, as it would look now.
  std::string_view unfinished() const;
  bool is_redrawn() const { return redrawn_; }

 private:
  void hold(std::string_view bytes, Sink& sink);

  std::string held_;
  bool redrawn_ = false;
  bool spilled_ = false;
};

}  // namespace covey
