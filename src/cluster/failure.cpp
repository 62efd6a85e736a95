#include "cluster/failure.hpp"

#include <cstdio>
#include <new>

#include "windlass/error.hpp"

namespace windlass {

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
    return Failure{.status = 2, .message = error.what()};
  } catch (const std::bad_alloc&) {
    return Failure{.message = "out of memory"};
  } catch (const std::exception& error) {
    return Failure{.message = error.what()};
  } catch (...) {
    return Failure{.message = "an exception of unknown type"};
  }
}

void print_error(const std::string& message) {
  std::fflush(stdout);
  std::fputs(("windlass: " + message + "\n").c_str(), stderr);  // one write, which no other rank's can split
}

}  // namespace windlass
