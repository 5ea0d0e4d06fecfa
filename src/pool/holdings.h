#pragma once

// Who still refers to each actor and each blob. Every reference has a token of its own. One that
// travels in a message is held by its sender and dropped by its receiver, and as those two have
// separate connections, the drop may come first.

#include <map>
#include <set>
#include <string>

#include "base/text.h"

namespace covey::pool {

class Holdings {
 public:
  struct Hold {
    std::string client;
    std::string bound_for;  // The actor that it was sent to, if that is known.
  };

  void hold(const std::string& thing, const std::string& token, const Hold& hold);
  // True if that was the thing's last reference.
  bool drop(const std::string& thing, const std::string& token);

  // Drops what a client held, or what was on its way to an actor. Returns what nobody holds now.
  Strings drop_all_of(const std::string& client_or_actor);

  bool is_held(const std::string& thing) const;
  void forget(const std::string& thing) { things_.erase(thing); }
  Strings things() const;

 private:
  struct References {
    std::map<std::string, Hold> holds;
    std::set<std::string> dropped_early;
  };

  std::map<std::string, References> things_;
};

}  // namespace covey::pool
