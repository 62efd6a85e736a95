#pragma once

#include <stdexcept>

namespace windlass {

/// A fault in what the user gave: a file, an option or a layout. The message names the file, place and cause.
/// The program exits with status 2 for it, and with 1 for any other exception.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace windlass
