#include "cluster/failure.hpp"

#include <algorithm>
#include <cstdio>
#include <new>
#include <string_view>

#include "windlass/error.hpp"

namespace windlass {
namespace {

/// A URL's query can hold a signature, and any reader of a file may name its location in an error.
std::string without_queries(std::string message) {
  constexpr std::string_view kScheme = "https://";
  for (auto url = message.find(kScheme); url != std::string::npos; url = message.find(kScheme, url + 1)) {
    const auto query = message.find_first_of("?\"\n", url);  // a path may hold spaces
    if (query == std::string::npos || message[query] != '?') continue;
    const auto end = std::min(message.find_first_of(" \"\n", query), message.size());
    auto kept = end;  // what follows it in "URL:LINE:COLUMN: cause"
    for (auto at = end - 1; message[at] == ':' || message[at] == ',';) {
      kept = at;
      at = message.find_last_not_of("0123456789", at - 1);
    }
    message.erase(query, kept - query);
  }
  return message;
}

}  // namespace

void Failure::raise() const {
  if (status == 2) throw InputError(message);
  throw std::runtime_error(message);
}

std::optional<Failure> failure_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const JobStopped&) {
    throw;
  } catch (const InputError& error) {
    return Failure{.status = 2, .message = without_queries(error.what())};
  } catch (const std::bad_alloc&) {
    return Failure{.message = "out of memory"};
  } catch (const std::exception& error) {
    return Failure{.message = without_queries(error.what())};
  } catch (...) {
    return Failure{.message = "an exception of unknown type"};
  }
}

void print_error(const std::string& message) {
  std::fflush(stdout);
  std::fputs(("windlass: " + message + "\n").c_str(), stderr);  // one write, which no other rank's can split
}

}  // namespace windlass
