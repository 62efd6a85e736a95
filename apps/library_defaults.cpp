// Two libraries that we load read their settings from the environment before `main`. To give them better defaults, the
// program starts itself again before any library is initialised. A value that the user has set is never changed.

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

#include "cluster/launcher.hpp"

namespace windlass {
namespace {

struct Default {
  const char* name;
  const char* value;
  const char* mark;  // is set beside it, to tell it from a value of the user's
};

constexpr Default kSpinCount{"GOMP_SPINCOUNT", "5000", "WINDLASS_SET_GOMP_SPINCOUNT"};
constexpr Default kMemoryEvents{"UCX_MEM_EVENTS", "no", "WINDLASS_SET_UCX_MEM_EVENTS"};

bool set_default(const Default& setting) {
  return std::getenv(setting.name) == nullptr && setenv(setting.name, setting.value, 0) == 0 &&
         setenv(setting.mark, "1", 1) == 0;
}

/// Runs once the libraries have read them. The jobs that we start must not inherit them: without its memory events, UCX
/// cannot cache registrations on a fabric.
[[gnu::constructor]] void forget_library_defaults() {
  for (const Default& setting : {kSpinCount, kMemoryEvents}) {
    if (std::getenv(setting.mark) == nullptr) continue;
    unsetenv(setting.name);
    unsetenv(setting.mark);
  }
}

void restart_with_library_defaults(int /*argc*/, char** argv, char** environment) {
  environ = environment;  // the C library has not done this yet

  // GNU OpenMP's idle threads spin for milliseconds. Beside other work on the same cores, that makes training many
  // times slower. This is about 0.1 ms, which still spans the gaps within a step.
  bool changed = std::getenv("OMP_WAIT_POLICY") == nullptr && set_default(kSpinCount);

  // UCX, which MPI libraries link, takes a third of a second to hook the allocator. Without a launcher MPI never
  // starts.
  if (!started_by_launcher() && set_default(kMemoryEvents)) changed = true;

  // If this fails, the program goes on with the libraries' own defaults. So it does when it was started through the
  // dynamic loader, which leaves no AT_BASE, and whose own arguments are gone.
  if (changed && getauxval(AT_BASE) != 0) {
    execv(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), argv);  // NOLINT(performance-no-int-to-ptr)
  }
}

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kBeforeLibraries = &restart_with_library_defaults;

}  // namespace
}  // namespace windlass
