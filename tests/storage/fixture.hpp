#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy.hpp"
#include "servers/servers.hpp"
#include "support/scratch_folder.hpp"

namespace windlass::testing {

using Variables = std::map<std::string, std::string>;

/// This process's environment, without the user's own credentials, proxies and cache, until the end of the scope.
class CleanEnvironment {
 public:
  CleanEnvironment();
  ~CleanEnvironment();
  CleanEnvironment(const CleanEnvironment&) = delete;
  CleanEnvironment& operator=(const CleanEnvironment&) = delete;

  /// An empty value unsets.
  void set(const Variables& variables);

  /// $HOME, and $HADOOP_CONF_DIR.
  const ScratchFolder& home() const { return home_; }

 private:
  ScratchFolder home_;
  Variables before_;
};

/// A container of the test's own in the real Swift, which is also a bucket of its S3 interface.
class Stores {
 public:
  static constexpr int kSwiftPort = 8080;
  static constexpr int kKeystonePort = 5000;
  static constexpr auto kSwift = "http://127.0.0.1:8080";
  static constexpr auto kKeystone = "http://127.0.0.1:5000";
  static constexpr auto kKeystonePassword = "keystone-secret";
  static constexpr auto kTempAuthPassword = "tempauth-secret";

  /// Joins the servers' network, and sets the variables for Keystone and for S3.
  Stores();

  CleanEnvironment& environment() { return environment_; }
  const std::string& container() const { return container_; }

  /// What Keystone made up: OS_PROJECT_ID, OS_APPLICATION_CREDENTIAL_{ID,SECRET}, AWS_ACCESS_KEY_ID and
  /// AWS_SECRET_ACCESS_KEY.
  const std::string& issued(const std::string& name) const { return issued_.at(name); }

  /// `scheme` is "swift" or "s3".
  std::string url(const std::string& scheme, const std::string& key = "") const;

  /// From now on, logs in by TempAuth at `server`, to an account that is not Keystone's.
  void use_tempauth(const std::string& server = kSwift);

  /// From now on, requests of both schemes pass the proxy.
  void route_through(const Proxy& proxy);

  /// Runs OpenStack's own client in `directory`, with the present variables, and returns what it prints.
  std::string swift_client(std::vector<std::string> arguments, const std::filesystem::path& directory = {}) const;

  /// The first of this test's passwords and keys that is in `text`.
  std::optional<std::string> secret_in(const std::string& text) const;

 private:
  Servers servers_{"stores"};
  CleanEnvironment environment_;
  Variables issued_;
  std::string container_;
};

/// Adds the stores to a fixture, or skips its tests where they cannot run.
template <typename Base = ::testing::Test>
class WithStores : public Base {
 protected:
  void SetUp() override {
    if (const auto why = Servers::unavailable()) GTEST_SKIP() << *why;
    stores_.emplace();
  }

  void set(const Variables& variables) { stores_->environment().set(variables); }

  std::optional<Stores> stores_;
};

/// For tests that are written once and run over both protocols.
class EitherStore : public WithStores<::testing::TestWithParam<std::string>> {
 protected:
  std::string url(const std::string& key = "") const { return stores_->url(GetParam(), key); }
};
inline const auto kBothSchemes = ::testing::Values("swift", "s3");
inline const auto kNamedByScheme = [](const ::testing::TestParamInfo<std::string>& info) { return info.param; };

/// Writes a key and its certificate for 127.0.0.1, which nobody trusts yet, and returns the file.
std::filesystem::path make_identity(const ScratchFolder& folder);

/// The whole of a local or remote file.
std::string contents_at(const std::string& location);

/// Random bytes, the same for one seed.
std::string noise(std::size_t size, unsigned seed = 1);

/// The message of the InputError, or of the other std::runtime_error, that `work` must throw.
std::string refusal(const std::function<void()>& work);
std::string failure(const std::function<void()>& work);

}  // namespace windlass::testing
