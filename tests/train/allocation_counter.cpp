// Preloaded into a program, this counts its requests for heap memory and prints the count when it exits.

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdio>

namespace {

std::atomic<long> allocations;

[[gnu::destructor]] void report() { std::fprintf(stderr, "allocations: %ld\n", allocations.load()); }

void* counted(void* memory) {
  ++allocations;
  return memory;
}

}  // namespace

// glibc's allocator, under its second names.
void* glibc_malloc(std::size_t) __asm__("__libc_malloc");
void* glibc_calloc(std::size_t, std::size_t) __asm__("__libc_calloc");
void* glibc_realloc(void*, std::size_t) __asm__("__libc_realloc");
void* glibc_memalign(std::size_t, std::size_t) __asm__("__libc_memalign");

extern "C" {

void* malloc(std::size_t size) { return counted(glibc_malloc(size)); }
void* calloc(std::size_t count, std::size_t size) { return counted(glibc_calloc(count, size)); }
void* realloc(void* old, std::size_t size) { return counted(glibc_realloc(old, size)); }
void* aligned_alloc(std::size_t alignment, std::size_t size) { return counted(glibc_memalign(alignment, size)); }

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
