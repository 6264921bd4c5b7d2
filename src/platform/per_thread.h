#pragma once

#include <pthread.h>

#include "platform/mutex.h"

namespace gradfuse::detail {

template <class T>
inline constinit thread_local T* thread_value = nullptr;

template <class T>
[[gnu::noinline]] T& make_thread_value() {
  static constinit Lazy<pthread_key_t> key;
  const auto make_key = [] {
    pthread_key_t made = {};
    pthread_key_create(&made, [](void* own) {
      thread_value<T> = nullptr;
      delete static_cast<T*>(own);
    });
    return made;
  };
  thread_value<T> = new T();
  pthread_setspecific(key.get(make_key), thread_value<T>);
  return *thread_value<T>;
}

/// This thread's `T`, made on first use. Unlike a `thread_local` object, it is still there while
/// the destructors of the user's thread-local and static objects run.
template <class T>
inline T& per_thread() {
  T* value = thread_value<T>;
  return value ? *value : make_thread_value<T>();
}

}  // namespace gradfuse::detail
