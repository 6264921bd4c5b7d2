#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/support/hash.h"
#include "runtime/dispatch/region.h"

namespace gradfuse::detail {

/// A script is what one capture of a user's function recorded. Later calls run the function again,
/// and compare each node with the script in place of building a graph. While all has matched, they
/// can skip the library's own work and take its results from the script.

struct Script;
using ScriptPointer = std::shared_ptr<const Script>;

/// Everything that a memo's work depends on. Equal keys must mean that the work adds the same
/// nodes.
struct MemoKey {
  SmallVector<int64_t, 12> words;
  /// The symbolic sizes. Plain sizes go into `words`.
  std::vector<Dim> sizes;
  /// Compared by address. They are kept alive, so that nothing else takes their addresses.
  std::vector<std::shared_ptr<const void>> objects;
  /// Cleared where something that matters cannot be put in a key. The memo then always runs.
  bool is_complete = true;
  /// Cleared if the memo has to run in this call, though it may serve later ones.
  bool may_repeat = true;
  /// Whether recording was deferred. A memo that was made without a deferred recorder must not be
  /// reused with one, since that recorder cannot catch up on the calls of regions inside it.
  bool is_deferred = false;

  void add(int64_t word) { words.push_back(word); }
  void add(const Dim& size);
  void add(const Shape& shape);
  void add(const TensorType& type);
  void add(std::string_view text);
  void add(const std::vector<bool>& mask);
  void add_object(std::shared_ptr<const void> object) { objects.push_back(std::move(object)); }
  /// Tells the kinds of memo apart. `name` must be a literal.
  void add_name(const char* name) { add(reinterpret_cast<intptr_t>(name)); }
};

inline bool same(const MemoKey& a, const MemoKey& b) {
  // Most keys are a few words, which a loop compares more quickly than `memcmp` does.
  return std::ranges::equal(a.words, b.words, [](int64_t x, int64_t y) { return x == y; }) &&
         a.is_deferred == b.is_deferred && a.objects == b.objects &&
         std::ranges::equal(a.sizes, b.sizes, same_form);
}

/// In a memo's results, a tensor with no value.
inline constexpr NodeId no_node = UINT32_MAX;

/// A piece of the library's work that depends only on its key, such as one operation or a backward
/// pass. Either it added the nodes from `begin` up to `end`, or it added none and made `value`.
struct Memo {
  NodeId begin, end;
  MemoKey key;
  NodeIds results = {};
  std::shared_ptr<const void> value = {};
};

/// What a function did, in order.
struct Transcript {
  /// Every node that was added, even those that no output needs, since later calls add them too.
  Graph nodes;
  /// By rising `begin`.
  std::vector<Memo> memos;
  /// The scripts of the inner functions, such as the bodies of loops, in the order of their
  /// captures.
  std::vector<ScriptPointer> inner;
  /// The memos are right only for sizes that pass these.
  std::vector<Guard> guards;
};

/// The nodes that a capture has to compute.
struct Outputs {
  std::vector<NodeId> results;
  /// The nodes whose tracers the function has stored outside itself, sorted.
  std::vector<NodeId> stored;
  /// The new values of variables.
  std::vector<NodeId> assigned;
};

struct Script {
  /// Shared by the variants of a script, which differ only in `outputs.stored` and `scalars`.
  std::shared_ptr<const Transcript> transcript;
  /// The script also serves a call that stores only some of the tracers in `outputs.stored`.
  Outputs outputs;
  /// The constants that have changed between calls, sorted. They are the region's last inputs.
  std::vector<NodeId> scalars;
  /// How many variants came before it.
  int variant = 0;
  /// Its outputs are the three lists of `outputs`, one after another.
  RegionPointer region = {};
};

/// Whether a node is what applying `prim` would add. The value of a constant does not count. Two
/// callees are the same if they compute the same, since transforms make new ones in each call.
bool is_same_node(const Node& node, Prim prim, const NodeIds& operands,
                  const Attributes& attributes);

}  // namespace gradfuse::detail
