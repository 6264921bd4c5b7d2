#include "support/allocations.h"

#include <cerrno>
#include <cstddef>

namespace {

thread_local int64_t count = 0;

}  // namespace

int64_t allocations_so_far() { return count; }

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_OWNS_THE_HEAP
#endif
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): these are the C library's names.
extern "C" {
#ifdef SANITIZER_OWNS_THE_HEAP

void __sanitizer_malloc_hook(const volatile void*, size_t) { ++count; }

#else

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) noexcept { return ++count, __libc_malloc(bytes); }
void* calloc(size_t items, size_t bytes) noexcept { return ++count, __libc_calloc(items, bytes); }
void* realloc(void* old, size_t bytes) noexcept { return ++count, __libc_realloc(old, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++count, __libc_memalign(alignment, bytes);
}
int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  *result = aligned_alloc(alignment, bytes);
  return *result ? 0 : ENOMEM;
}

#endif
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
