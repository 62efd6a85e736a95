#include "storage/credentials.hpp"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <pugixml.hpp>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "storage/storage.hpp"
#include "storage/url.hpp"

namespace windlass::storage {
namespace {

constexpr std::size_t kMaxSettingsBytes = std::size_t{16} << 20U;

using Settings = std::map<std::string, std::string>;

std::string first_of(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find_if_not(choices, &std::string::empty);
  return found == choices.end() ? "" : *found;
}

/// Empty if there is no such file. The name comes from the environment, and is never a URL.
std::string settings_text(const std::string& file) {
  return is_remote(file) || access(file.c_str(), F_OK) != 0 ? "" : read_file(file, kMaxSettingsBytes);
}

std::vector<std::string> core_site_files() {
  std::vector<std::string> files;
  if (const auto folder = environment_variable("HADOOP_CONF_DIR"); !folder.empty())
    files.push_back(folder + "/core-site.xml");
  if (const auto home = environment_variable("HADOOP_HOME"); !home.empty())
    files.push_back(home + "/etc/hadoop/core-site.xml");
  files.insert(files.end(), {"core-site.xml", "/etc/hadoop/conf/core-site.xml"});
  return files;
}

/// The properties that start with `prefix`, by the rest of their names.
Settings hadoop_properties(const std::string& file, const std::string& prefix) {
  const auto text = settings_text(file);
  if (text.empty()) return {};
  pugi::xml_document document;
  if (const auto result = document.load_buffer(text.data(), text.size()); !result) {
    const auto before = std::string_view(text).substr(0, result.offset);
    refuse("{}:{}: is not XML: {}", file, std::ranges::count(before, '\n') + 1, result.description());
  }
  Settings properties;
  for (const auto property : document.child("configuration").children("property")) {
    const auto name = trimmed(property.child_value("name"));
    if (name.starts_with(prefix))
      properties[std::string(name.substr(prefix.size()))] = trimmed(property.child_value("value"));
  }
  return properties;
}

SwiftAccount account_from_hadoop(Settings properties, std::string source) {
  if (properties["auth.url"].empty()) refuse("{} has no auth.url", source);
  if (properties["password"].empty() && !properties["apikey"].empty()) {
    refuse("{} has an apikey, which only Rackspace's identity service takes; give a password", source);
  }
  return {.source = std::move(source),
          .auth_url = properties["auth.url"],
          .user = properties["username"],
          .user_domain = properties["domain.name"],
          .password = properties["password"],
          .project = properties["tenant"],
          .project_domain = properties["domain.name"],
          .region = properties["region"],
          .interface = lower_case(properties["public"]) == "true" ? "public" : "internal"};
}

SwiftAccount account_from_environment() {
  const auto either = [](const char* name, const char* other) {
    return first_of({environment_variable(name), environment_variable(other)});
  };
  const auto interface = either("OS_INTERFACE", "OS_ENDPOINT_TYPE");  // "public" or "publicURL"
  SwiftAccount account{.source = "the OS_* variables",
                       .auth_url = environment_variable("OS_AUTH_URL"),
                       .user = environment_variable("OS_USERNAME"),
                       .user_id = environment_variable("OS_USER_ID"),
                       .user_domain = environment_variable("OS_USER_DOMAIN_NAME"),
                       .user_domain_id = environment_variable("OS_USER_DOMAIN_ID"),
                       .password = environment_variable("OS_PASSWORD"),
                       .project = either("OS_PROJECT_NAME", "OS_TENANT_NAME"),
                       .project_id = either("OS_PROJECT_ID", "OS_TENANT_ID"),
                       .project_domain = environment_variable("OS_PROJECT_DOMAIN_NAME"),
                       .project_domain_id = environment_variable("OS_PROJECT_DOMAIN_ID"),
                       .application = environment_variable("OS_APPLICATION_CREDENTIAL_NAME"),
                       .application_id = environment_variable("OS_APPLICATION_CREDENTIAL_ID"),
                       .application_secret = environment_variable("OS_APPLICATION_CREDENTIAL_SECRET"),
                       .region = environment_variable("OS_REGION_NAME"),
                       .interface = first_of({interface.substr(0, interface.find("URL")), "public"}),
                       .storage_url = environment_variable("OS_STORAGE_URL"),
                       .token = environment_variable("OS_AUTH_TOKEN")};
  if (account.auth_url.empty() && !environment_variable("ST_AUTH").empty()) {
    account.source = "the ST_* variables";
    account.auth_url = environment_variable("ST_AUTH");
    account.user = environment_variable("ST_USER");
    account.password = environment_variable("ST_KEY");
  }
  return account;
}

/// Tells the two protocols apart by the URL, and turns any of Keystone's, of either version, into the one to post to.
void settle_protocol(SwiftAccount& account) {
  std::string_view url = trimmed(account.auth_url, "/ ");
  account.keystone = !url.ends_with("/v1.0") && !url.ends_with("/v1") && !account.source.starts_with("the ST_");
  if (!account.keystone) {
    if (!account.project.empty() && account.user.find(':') == std::string::npos) {
      account.user = account.project + ':' + account.user;
    }
    return;
  }
  for (const std::string_view ending : {"/tokens", "/auth", "/v3", "/v2.0"}) {
    if (url.ends_with(ending)) url.remove_suffix(ending.size());
  }
  account.auth_url = fmt::format("{}/v3/auth/tokens", url);
}

/// One section of a file in AWS's INI dialect, added to `settings` where they have no value yet.
bool add_aws_section(Settings& settings, const std::string& file, const std::string& profile) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const auto text = settings_text(file);
  std::istringstream lines(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  bool found = false;
  bool inside = false;
  for (std::string whole; std::getline(lines, whole);) {
    const auto line = trimmed(whole);
    const auto equals = line.find('=');
    if (line.starts_with('[')) {
      auto name = trimmed(line.substr(1, line.find(']') - 1));
      if (name.starts_with("profile ")) name = trimmed(name.substr(name.find(' ')), " \"");
      inside = name == profile;
      found = found || inside;
    } else if (inside && equals != std::string_view::npos) {
      settings.emplace(lower_case(trimmed(line.substr(0, equals))), trimmed(line.substr(equals + 1)));
    }
  }
  return found;
}

}  // namespace

SwiftAccount find_swift_account(const std::string& provider) {
  const auto prefix = fmt::format("fs.swift.service.{}.", provider);
  SwiftAccount account = account_from_environment();
  for (const auto& file : core_site_files()) {
    if (auto properties = hadoop_properties(file, prefix); !properties.empty()) {
      account = account_from_hadoop(std::move(properties), fmt::format("{}* in {}", prefix, file));
      break;
    }
  }
  account.ca_file = environment_variable("OS_CACERT");
  if (account.auth_url.empty()) {
    if (!account.token.empty() && !account.storage_url.empty()) return account;
    refuse("no credentials: set OS_AUTH_URL and the other OS_* variables, or {}* in $HADOOP_CONF_DIR/core-site.xml",
           provider.empty() ? "fs.swift.service.PROVIDER." : prefix);
  }
  if (account.password.empty() && account.application_secret.empty())
    refuse("there is no password in {}", account.source);
  settle_protocol(account);
  return account;
}

S3Account find_s3_account() {
  const auto named_profile =
      first_of({environment_variable("AWS_PROFILE"), environment_variable("AWS_DEFAULT_PROFILE")});
  const auto profile = first_of({named_profile, "default"});
  const auto credentials = first_of(
      {environment_variable("AWS_SHARED_CREDENTIALS_FILE"), environment_variable("HOME") + "/.aws/credentials"});
  const auto config =
      first_of({environment_variable("AWS_CONFIG_FILE"), environment_variable("HOME") + "/.aws/config"});
  Settings settings;
  const bool in_credentials = add_aws_section(settings, credentials, profile);
  const bool in_config = add_aws_section(settings, config, profile);
  if (!named_profile.empty() && !in_credentials && !in_config) {
    refuse("the profile {:?} is in neither {} nor {}", profile, credentials, config);
  }

  S3Account account{.source = "the AWS_* variables",
                    .key = environment_variable("AWS_ACCESS_KEY_ID"),
                    .secret = environment_variable("AWS_SECRET_ACCESS_KEY"),
                    .session_token = environment_variable("AWS_SESSION_TOKEN")};
  if (account.key.empty() && account.secret.empty()) {
    account = {.source = fmt::format("the profile {:?} in {}", profile, in_credentials ? credentials : config),
               .key = settings["aws_access_key_id"],
               .secret = settings["aws_secret_access_key"],
               .session_token = settings["aws_session_token"]};
  }
  if (account.key.empty() != account.secret.empty())
    refuse("there is only half of an access key in {}", account.source);
  if (account.key.empty()) account.source.clear();
  account.region = first_of({environment_variable("AWS_REGION"), environment_variable("AWS_DEFAULT_REGION"),
                             settings["region"], "us-east-1"});
  account.endpoint = trimmed(first_of({environment_variable("AWS_ENDPOINT_URL_S3"),
                                       environment_variable("AWS_ENDPOINT_URL"), settings["endpoint_url"]}),
                             "/ ");
  account.ca_file = first_of({environment_variable("AWS_CA_BUNDLE"), settings["ca_bundle"]});
  return account;
}

}  // namespace windlass::storage
