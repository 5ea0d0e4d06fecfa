#include "targets/kubernetes/operator/ssh_key.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <array>
#include <memory>

#include "base/base64.h"
#include "base/error.h"

namespace covey {
namespace {

// As SSH writes a string: its size in four bytes, and then itself.
std::string with_size(std::string_view bytes) {
  std::string text;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) text += static_cast<char>(bytes.size() >> shift);
  return text.append(bytes);
}

}  // namespace

SshKeyPair make_ssh_key_pair() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-521"), EVP_PKEY_free);
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new(BIO_s_mem()), BIO_free);
  std::array<unsigned char, 256> point{};
  size_t point_size = 0;
  if (!key || !pem ||
      PEM_write_bio_PrivateKey_traditional(pem.get(), key.get(), nullptr, nullptr, 0, nullptr,
                                           nullptr) != 1 ||
      EVP_PKEY_get_octet_string_param(key.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                      point.size(), &point_size) != 1) {
    throw Error("cannot make a pair of ssh keys", kExitFault);
  }
  std::string private_key(BIO_ctrl_pending(pem.get()), '\0');
  BIO_read(pem.get(), private_key.data(), static_cast<int>(private_key.size()));
  const std::string type = "ecdsa-sha2-nistp521";
  const std::string blob = with_size(type) + with_size("nistp521") +
                           with_size(std::string(point.data(), point.data() + point_size));
  return {private_key, type + " " + encode_base64(blob) + "\n"};
}

}  // namespace covey
