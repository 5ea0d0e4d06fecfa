#pragma once

#include <memory>
#include <string>
#include <string_view>

struct SHA256state_st;

namespace covey {

class Sha256 {
 public:
  Sha256();
  ~Sha256();

  void add(std::string_view bytes);
  // 64 hexadecimal digits.
  std::string finish();

 private:
  std::unique_ptr<SHA256state_st> state_;
};

std::string sha256_of(std::string_view bytes);
bool is_sha256(std::string_view text);

}  // namespace covey
