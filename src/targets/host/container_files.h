#pragma once

#include <string>

#include "base/text.h"

namespace covey {

// A container of podman or docker that is not running, and the files that it wrote outside its
// mounts. Failures throw Error.
struct Container {
  std::string engine;
  std::string name;
  std::string kept;  // A directory of this machine that stands for the container's root.

  // Runs the engine, and returns what it printed.
  std::string ask(Strings arguments) const;

  // False if it does not exist, or the engine was killed while it made or removed it.
  bool is_whole() const;

  // Removes whatever there is of it.
  void remove() const;

  // Copies into `kept` what differs from the image: all in the working directory, and elsewhere
  // what is neither the system's, nor temporary, nor hidden. Caches are left out.
  void save_files() const;

  // Copies `kept` into the container.
  void restore_files() const;
};

}  // namespace covey
