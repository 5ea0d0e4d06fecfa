#pragma once

#include <string>

namespace covey {

struct SshKeyPair {
  std::string private_key;  // PEM.
  std::string public_key;   // A line for authorized_keys.
};

// ECDSA on P-521. Throws Error.
SshKeyPair make_ssh_key_pair();

}  // namespace covey
