#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace windlass::storage {

/// The checksum that object stores keep. Either result ends it.
class Md5 {
 public:
  explicit Md5(std::string_view bytes = "") {
    // It guards against accidents only, so a system in FIPS mode may use it too.
    const std::unique_ptr<EVP_MD, void (*)(EVP_MD*)> kind(EVP_MD_fetch(nullptr, "MD5", "-fips"), EVP_MD_free);
    if (EVP_DigestInit(state_.get(), kind.get()) != 1) throw std::runtime_error("OpenSSL offers no MD5");
    add(bytes);
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()); }

  std::string hex() { return fmt::format("{:02x}", fmt::join(digest(), "")); }

  std::string base64() {
    std::array<unsigned char, 25> text{};
    const auto bytes = digest();
    return {text.begin(), text.begin() + EVP_EncodeBlock(text.data(), bytes.data(), bytes.size())};
  }

 private:
  std::array<unsigned char, 16> digest() {
    std::array<unsigned char, 16> bytes{};
    EVP_DigestFinal(state_.get(), bytes.data(), nullptr);
    return bytes;
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace windlass::storage
