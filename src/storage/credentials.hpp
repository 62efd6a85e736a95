#pragma once

#include <compare>
#include <string>

/// Finds credentials in the environment and in the user's files. No network is asked, so no metadata service either.
namespace windlass::storage {

struct SwiftAccount {
  std::string source;    // for messages: "the OS_* variables", or a file
  std::string auth_url;  // of TempAuth, or of Keystone's /v3/auth/tokens
  bool keystone = false;
  std::string user;
  std::string user_id;
  std::string user_domain;
  std::string user_domain_id;
  std::string password;
  std::string project;
  std::string project_id;
  std::string project_domain;
  std::string project_domain_id;
  std::string application;  // an application credential's name
  std::string application_id;
  std::string application_secret;
  std::string region;
  std::string interface;
  std::string storage_url;  // overrides the catalog
  std::string token;        // with the former, in place of a login
  std::string ca_file;

  auto operator<=>(const SwiftAccount&) const = default;
};

/// From `fs.swift.service.PROVIDER.*` in core-site.xml, or else from OS_* or ST_* variables. Refuses if there is none.
SwiftAccount find_swift_account(const std::string& provider);

struct S3Account {
  std::string source;  // empty without credentials: requests then go unsigned, which suits a public bucket
  std::string key;
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  // empty for Amazon's
  std::string ca_file;

  auto operator<=>(const S3Account&) const = default;
};

/// From AWS_* variables, and from the profile in AWS's `credentials` and `config` files.
S3Account find_s3_account();

}  // namespace windlass::storage
