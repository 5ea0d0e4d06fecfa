#pragma once

// The file `server.db`. It is made whole or not at all, and only in a store that never had one. So
// a file that is empty, or gone, is damaged, and only reset_job_table() replaces it.

#include <functional>
#include <optional>
#include <string>

#include "runtime/store/database.h"

namespace covey {

// Also true if the file has gone.
bool has_had_job_table(const std::string& home);

// `create` makes the tables of a new one. Throws DatabaseError.
Database open_job_table(const std::string& home, const std::function<void(Database&)>& create);

// For a command that can go on with the jobs of `covey run` alone. It says so, once.
void warn_of_damaged_job_table(const DamagedDatabase& damage);

// Records that the store has a job table. A store from before this mark gets it from its next
// server.
void mark_job_table_made(const std::string& home);

// What is wrong with the job table, after reading all of it. Absent if it is sound, or there never
// was one. Throws DatabaseError if it cannot tell.
std::optional<std::string> find_job_table_damage(const std::string& home);

// Stops the server, moves a damaged job table into a new directory, which it returns, and starts an
// empty one. Throws Error.
std::string reset_job_table(const std::string& home);

}  // namespace covey
