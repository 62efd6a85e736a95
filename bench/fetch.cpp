// Brings URLs into the cache, as a run does before it reads them. staging.py times it.

#include <fmt/format.h>

#include <exception>

#include "storage/staging.hpp"

int main(int argc, char** argv) {
  try {
    for (const auto& copy : windlass::storage::fetch_all({argv + 1, argv + argc})) fmt::print("{}\n", copy);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
