#pragma once

#include <gradfuse/detail/small_vector.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace gradfuse::detail {

/// The same in every process and on every machine.
uint64_t hash_bytes(std::string_view bytes);

/// 128 bits of hash as hexadecimal digits: enough to name things by their content.
std::string fingerprint(std::string_view bytes);

/// An exact cache key, as a list of words.
using Key = SmallVector<int64_t, 24>;

struct KeyHash {
  size_t operator()(const Key& key) const {
    return hash_bytes({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
  }
};

/// Appends a list and its length, so that neighbouring lists cannot be confused.
template <class List>
void append_list(Key& key, const List& list) {
  key.push_back(static_cast<int64_t>(list.size()));
  key.append(list.begin(), list.end());
}

}  // namespace gradfuse::detail
