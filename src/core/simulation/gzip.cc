#include "core/simulation/gzip.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <new>

#include "base/error.h"
#include "base/format.h"

namespace covey {

std::string gunzip_if_compressed(const std::string& name, std::string bytes, size_t limit) {
  if (!bytes.starts_with("\x1F\x8B")) return bytes;
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());

  std::string text;
  std::array<char, 65536> buffer{};
  while (text.size() <= limit) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw Error(format("{}: the gzip data is damaged or cut short", name));
    }
    text.append(buffer.data(), buffer.size() - stream.avail_out);
    if (status != Z_STREAM_END) continue;
    // Files that were joined with `cat` have a member each, and some tools pad with zeros.
    if (stream.avail_in == 0 || *stream.next_in == 0) break;
    inflateReset(&stream);
  }
  return text;
}

}  // namespace covey
