#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey {

// A piece of output without its terminal codes (colours, cursor movements and links), and the way
// back from a place in that to a place in the source. It refers to the source.
class VisibleText {
 public:
  // Unless the source `is_whole`, it may end in the middle of a code.
  VisibleText(std::string_view source, bool is_whole);

  std::string_view text() const { return codes_.empty() ? source_ : text_; }

  // Where the character at `index` of text() is in the source. For the end of text(), that is the
  // end of the source or the start of an unfinished code.
  size_t source_of(size_t index) const;

  // The rest take places in the source.
  size_t count_before(size_t place) const;
  // `place` itself, if it is in no code.
  size_t start_of_code_at(size_t place) const;
  // Appends the codes that lie between the two, but for links, which have text of their own.
  void append_colours(size_t first, size_t end, std::string& to) const;

 private:
  struct Code {
    size_t first = 0;
    size_t end = 0;
    size_t visible_before = 0;
  };

  std::string_view source_;
  std::string text_;
  std::vector<Code> codes_;
  size_t finished_;  // The size of the source without an unfinished code.
};

}  // namespace covey
