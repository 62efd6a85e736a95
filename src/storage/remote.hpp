#pragma once

#include <filesystem>

#include "storage/store.hpp"

/// Files and folders on top of a store's flat keys. See storage.hpp for what each call promises.
namespace windlass::storage::remote {

/// Nothing for the empty object by which Hadoop marks a folder.
std::optional<Object> find_file(const Url& url);

bool is_folder(const Url& url);
std::vector<std::string> list(const Url& folder);

/// Every file below a folder, at any depth, sorted.
std::vector<Entry> files_below(const Url& folder);

std::vector<std::string> glob(const Url& pattern);
std::string read_file(const Url& url, std::size_t max_bytes);

/// A local file, or a folder of them.
void upload(const std::filesystem::path& source, const Url& url, IfExists if_exists);

/// Through this host's cache, one file at a time.
void copy(const Url& from, const Url& to, std::string_view marker);

void remove(const Url& url);

[[noreturn]] void refuse_missing(const Url& url);

/// Runs `work` again if an object changes under it, but not for ever.
void despite_changes(const std::function<void()>& work);

}  // namespace windlass::storage::remote
