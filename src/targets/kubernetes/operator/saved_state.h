#pragma once

// A lifecycle's state as an annotation on its job. Replicas and timers that are alike are written
// once, with ranges of indices, so the size hardly depends on the number of pods.

#include <optional>
#include <string>

#include "base/text.h"
#include "core/lifecycle/charter.h"
#include "core/lifecycle/state.h"

namespace covey {

// What Volcano's actions have done to a job.
struct ActionRecord {
  int restarts = 0;
  std::string ending;   // The action that has ended it, if one has.
  std::string command;  // The uid of the last Command.
};

struct SavedState {
  State state;
  Strings roles;  // The names of `state.roles`.
  ActionRecord actions;
};

// For a job that was refused before it had a state.
std::string encode_claim(const std::string& uid);
std::string encode_state(const std::string& uid, const SavedState& saved);

// False for the annotation of another object, which a copy brings along.
bool is_claim_on(const std::string& text, const std::string& uid);

// Whoever can edit the job can edit the text, so none of it is trusted.
std::optional<SavedState> decode_state(const std::string& text);

// The state for a charter whose roles, sizes or deadline may have changed since.
State refit(const SavedState& saved, const Charter& charter);

// The state of a job that has ended, from which it can be admitted again.
State revived(State state);

}  // namespace covey
