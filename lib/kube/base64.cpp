#include "lib/kube/base64.h"

#include <openssl/evp.h>

#include <algorithm>

namespace whichrank::kube {

std::string base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(::EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(std::string text) {
  std::replace(text.begin(), text.end(), '-', '+');
  std::replace(text.begin(), text.end(), '_', '/');
  text.erase(text.find_last_not_of('=') + 1);
  const std::size_t length = text.size() * 3 / 4;
  text.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(text.size(), '\0');
  const int decoded =
      ::EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                        reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  bytes.resize(decoded < 0 ? 0 : length);
  return bytes;
}

}  // namespace whichrank::kube
