#include "fixture.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>

#include "base/environment.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"
#include "windlass/error.hpp"

namespace windlass::testing {

CleanEnvironment::CleanEnvironment() {
  Variables wanted;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    for (const auto* prefix : {"OS_", "ST_", "AWS_", "HADOOP_", "SSL_CERT_", "WINDLASS_RETRY"}) {
      if (name.starts_with(prefix)) wanted[name] = "";
    }
    if (storage::lower_case(name).ends_with("_proxy")) wanted[name] = "";
  }
  for (const auto* name : {"HOME", "HADOOP_CONF_DIR", "WINDLASS_CACHE"}) wanted[name] = home_.path();
  set(wanted);
}

CleanEnvironment::~CleanEnvironment() { set(Variables(before_)); }

void CleanEnvironment::set(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    before_.emplace(name, environment_variable(name.c_str()));
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
}

Stores::Stores() : container_(fmt::format("test-{:08x}", std::random_device()())) {
  servers_.join_network();
  std::ifstream accounts(servers_.folder() / "accounts.env");
  for (std::string name; std::getline(accounts, name, '=');) std::getline(accounts, issued_[name]);
  environment_.set({{"OS_AUTH_URL", std::string(kKeystone) + "/v3"},
                    {"OS_USERNAME", "admin"},
                    {"OS_PASSWORD", kKeystonePassword},
                    {"OS_PROJECT_NAME", "admin"},
                    {"OS_USER_DOMAIN_NAME", "Default"},
                    {"OS_PROJECT_DOMAIN_ID", "default"},
                    {"AWS_ACCESS_KEY_ID", issued("AWS_ACCESS_KEY_ID")},
                    {"AWS_SECRET_ACCESS_KEY", issued("AWS_SECRET_ACCESS_KEY")},
                    {"AWS_REGION", "test-region"},
                    {"WINDLASS_RETRY_SECONDS", "20"},
                    {"AWS_ENDPOINT_URL", kSwift}});
  storage::write_file(url("swift", "first"), "");  // which makes the container
  storage::remove(url("swift", "first"));
}

std::string Stores::url(const std::string& scheme, const std::string& key) const {
  return fmt::format("{}://{}{}{}{}", scheme, container_, scheme == "swift" ? ".cloud" : "", key.empty() ? "" : "/",
                     key);
}

void Stores::use_tempauth(const std::string& server) {
  environment_.set({{"OS_AUTH_URL", ""},
                    {"OS_USERNAME", ""},
                    {"OS_PASSWORD", ""},
                    {"OS_PROJECT_NAME", ""},
                    {"OS_USER_DOMAIN_NAME", ""},
                    {"OS_PROJECT_DOMAIN_ID", ""},
                    {"ST_AUTH", server + "/auth/v1.0"},
                    {"ST_USER", "test:tester"},
                    {"ST_KEY", kTempAuthPassword}});
}

void Stores::route_through(const Proxy& proxy) {
  environment_.set({{"OS_STORAGE_URL", fmt::format("{}/v1/AUTH_{}", proxy.url(), issued("OS_PROJECT_ID"))},
                    {"AWS_ENDPOINT_URL", proxy.url()}});
}

std::string Stores::swift_client(std::vector<std::string> arguments, const std::filesystem::path& directory) const {
  arguments.insert(arguments.begin(), "/usr/bin/swift");
  const auto outcome = run(servers_.inside({.argv = arguments,
                                            .environment = {{"PYTHONPYCACHEPREFIX", servers_.folder() / "bytecode"}},
                                            .directory = directory}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

std::optional<std::string> Stores::secret_in(const std::string& text) const {
  for (const std::string& secret :
       {std::string(kKeystonePassword), std::string(kTempAuthPassword), issued("AWS_SECRET_ACCESS_KEY"),
        issued("OS_APPLICATION_CREDENTIAL_SECRET"), std::string("gAAAAA"), std::string("TEMP_tk")}) {
    if (text.find(secret) != std::string::npos) return secret;  // the last two are how tokens start
  }
  return std::nullopt;
}

std::filesystem::path make_identity(const ScratchFolder& folder) {
  auto file = folder / "identity.pem";
  const auto made =
      run({.argv = {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                    "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", file, "-out", file}});
  EXPECT_EQ(made.status, 0) << made;
  return file;
}

std::string contents_at(const std::string& location) { return storage::read_file(location, 1U << 30U); }

std::string noise(std::size_t size, unsigned seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size + sizeof(std::uint64_t), '\0');
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

std::string refusal(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

std::string failure(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "nothing failed";
}

}  // namespace windlass::testing
