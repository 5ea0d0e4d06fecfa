#pragma once

// Failures throw Error, with the path in the message.

#include <sys/types.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "system/os/fd.h"

namespace covey {

inline constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

// Closes on exec. Empty, with errno set, if it cannot be opened.
Fd try_open(const std::string& path, int flags, mode_t mode = 0600);
Fd open_file(const std::string& path, int flags, mode_t mode = 0600);

// Stop after `limit` bytes.
std::string read_all(int fd, size_t limit = kNoLimit);
std::string read_file(const std::string& path, size_t limit = kNoLimit);
std::optional<std::string> try_read_file(const std::string& path, size_t limit = kNoLimit);

std::optional<std::string> try_read_link(const std::string& path);

// Fills `buffer` with up to `size` bytes from `offset`; fewer at the end or on an error.
void read_at(int fd, uint64_t offset, size_t size, std::string& buffer);
uint64_t file_size(int fd);

// Readers see the old content or the new, never a part.
void write_file(const std::string& path, std::string_view content, mode_t mode = 0600);

// Waits until a file's content, or a directory's names, are on the disk.
void sync_path(const std::string& path);

// A file with no name, for handing data to another program.
Fd memory_file(std::string_view content);

bool exists(const std::string& path);
bool is_directory(const std::string& path);

// Missing parents are made too, with the default mode.
void make_directories(const std::string& path, mode_t mode = 0777);
// Other users may then pass through the directory, though not list it.
void let_others_pass(const std::string& directory);
void remove_tree(const std::string& path);
void try_remove_tree(const std::string& path);

// Empty if there is no such directory.
Strings list_directory(const std::string& path);

std::string parent_of(const std::string& path);

// Whether `path` is `directory` or lies in it, going by their names.
bool lies_within(const std::string& path, const std::string& directory);
std::string absolute_path(const std::string& path);

}  // namespace covey
