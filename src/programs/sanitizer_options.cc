// A server gives its supervisors no environment, so these cannot come from there. Reports go into
// files, which scripts/soak.sh looks for.

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" {
// A small quarantine, so that growth in memory is the program's own.
const char* __asan_default_options() { return "log_path=" COVEY_REPORTS ":quarantine_size_mb=8"; }
const char* __ubsan_default_options() { return "log_path=" COVEY_REPORTS ":print_stacktrace=1"; }
const char* __tsan_default_options() { return "log_path=" COVEY_REPORTS ":die_after_fork=0"; }
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
