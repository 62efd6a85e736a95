// Two libraries that we load read their settings from the environment before `main`. To give them better defaults, the
// program starts itself again before any library is initialised. A value that the user has set is never changed.

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>

#include "cluster/launcher.hpp"

namespace windlass {
namespace {

bool set_default(const char* name, const char* value) {
  return std::getenv(name) == nullptr && setenv(name, value, 0) == 0;
}

void restart_with_library_defaults(int /*argc*/, char** argv, char** environment) {
  environ = environment;  // the C library has not done this yet

  // GNU OpenMP's idle threads spin for milliseconds. Beside other work on the same cores, that makes training many
  // times slower. This is about 0.1 ms, which still spans the gaps within a step.
  bool changed = std::getenv("OMP_WAIT_POLICY") == nullptr && set_default("GOMP_SPINCOUNT", "5000");

  // UCX, which MPI libraries link, takes a third of a second to hook the allocator. Without a launcher MPI never
  // starts.
  if (!started_by_launcher() && set_default("UCX_MEM_EVENTS", "no")) changed = true;

  // If this fails, the program goes on with the libraries' own defaults. So it does when it was started through the
  // dynamic loader, which leaves no AT_BASE, and whose own arguments are gone.
  if (changed && getauxval(AT_BASE) != 0) {
    execv(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), argv);  // NOLINT(performance-no-int-to-ptr)
  }
}

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kBeforeLibraries = &restart_with_library_defaults;

}  // namespace
}  // namespace windlass
