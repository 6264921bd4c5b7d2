#pragma once

#include <cstddef>
#include <string_view>

namespace gradfuse::detail {

// What a backend needs to know to recognise a `NamedComposite`. Its derivatives and its batched
// forms have the same name, settings and first symbols. Their inputs and outputs differ, so a
// backend finds an axis by the symbol that is its size.

/// The inputs are the queries, the keys, the values, the scale, a mask and the factors of dropout.
/// The last two are 0-d if there are none.
struct Attention {
  static constexpr std::string_view name = "attention";

  // Where to find three sizes among the callee's symbols: the number of queries, the number of
  // keys, and the position of the first query in its sequence.
  static constexpr size_t queries = 0, keys = 1, first_query = 2;
  // Where to find the causal flag in `NamedComposite::settings`.
  static constexpr size_t is_causal = 0;
};

}  // namespace gradfuse::detail
