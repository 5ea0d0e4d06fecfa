#pragma once

// Kubernetes' `$(NAME)` in commands and variables.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace covey {

// A name that `lookup` does not know stays as it is written, and `$$` is one `$`.
std::string expand_references(
    std::string_view text,
    const std::function<std::optional<std::string>(std::string_view)>& lookup);

// True if expansion could change `text`.
bool has_references(std::string_view text);

// Text that expands to `text`.
std::string escape_references(std::string_view text);

// Names for the facts about a pod that differ from replica to replica. No variable has such a name.
inline constexpr std::string_view kPodName = "pod name";
inline constexpr std::string_view kPodAddress = "pod address";
inline constexpr std::string_view kPodId = "pod id";
inline constexpr std::string_view kNodeName = "node name";

}  // namespace covey
