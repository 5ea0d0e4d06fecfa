#pragma once

// Files travel as a tar stream, with their times, and in bounded memory. Failures throw Error.

#include <functional>
#include <string>

#include "base/error.h"
#include "runtime/results/file_list.h"

namespace covey {

// What was asked for is not there.
class NoSuchPath : public Error {
 public:
  using Error::Error;
};

using ByteSink = std::function<void(std::string_view)>;
// Hands a whole tar stream to the sink, or throws.
using TarSource = std::function<void(const ByteSink&)>;

// Returns a remark for each file that could not be read. One that has gone is passed over.
Strings send_files(const FileList& files, const ByteSink& sink);

// `directory` is made, or exists and is empty.
void receive_files(const TarSource& source, const std::string& directory);

// Both, on one machine.
Strings copy_files(const FileList& files, const std::string& directory);

}  // namespace covey
