#pragma once

#include <pthread.h>

#include "core/mutex.h"

namespace gradfuse::detail {

/// This thread's `T`, made on first use. Unlike a `thread_local` object, it is still there while
/// the destructors of the user's thread-local and static objects run.
template <class T>
T& per_thread() {
  static constinit thread_local T* value = nullptr;
  if (value) [[likely]]
    return *value;
  static constinit Lazy<pthread_key_t> key;
  const auto make_key = [] {
    pthread_key_t made = {};
    pthread_key_create(&made, [](void* own) {
      value = nullptr;
      delete static_cast<T*>(own);
    });
    return made;
  };
  value = new T();
  pthread_setspecific(key.get(make_key), value);
  return *value;
}

}  // namespace gradfuse::detail
