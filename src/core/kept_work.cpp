#include "core/kept_work.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <list>

#include "core/diagnostics.h"
#include "platform/mutex.h"
#include "platform/process.h"

namespace gradfuse::detail {
namespace {

/// A value that work was made from. Its memory changes only while a variable that holds it is
/// assigned. The reference is weak, so that this neither keeps it nor stops such an update.
struct Ingredient {
  std::weak_ptr<const Storage> storage;
  const std::byte* data;
  Strides strides;

  bool shares_memory(const Tensor& tensor) const {
    const std::shared_ptr<const Storage>& other = state_of(tensor).elements.storage;
    return !storage.owner_before(other) && !other.owner_before(storage);
  }
  bool is(const Tensor& tensor) const {
    const Elements& other = state_of(tensor).elements;
    return shares_memory(tensor) && data == other.data &&
           std::ranges::equal(strides, other.strides);
  }
};

struct KeptEntry {
  const KeptWork* owner;
  std::vector<Ingredient> ingredients;
  std::shared_ptr<const Buffer> memory;
  int64_t bytes;
};

struct Pantry {
  std::mutex mutex;
  /// The most recently used is first.
  std::list<KeptEntry> entries;
};

constinit Lazy<Pantry> pantry;
constinit std::atomic<int64_t> bytes_in_pantry = 0;

/// `added` comes in first. Their memory is freed after the lock.
void drop_where(FunctionRef<bool(const KeptEntry&)> is_dropped, std::list<KeptEntry> added = {}) {
  if (bytes_in_pantry == 0 && added.empty()) return;
  std::list<KeptEntry> dropped;
  const int64_t limit = most_kept_bytes();
  const Lock lock(pantry.get().mutex);
  std::list<KeptEntry>& entries = pantry.get().entries;
  int64_t total = added.empty() ? 0 : added.front().bytes;
  for (auto entry = entries.begin(); entry != entries.end();) {
    const auto own = entry++;
    if (is_dropped(*own) || total + own->bytes > limit)
      dropped.splice(dropped.end(), entries, own);
    else
      total += own->bytes;
  }
  entries.splice(entries.begin(), added);
  bytes_in_pantry = total;
}

bool has_lost_a_value(const KeptEntry& entry) {
  return std::ranges::any_of(entry.ingredients,
                             [](const Ingredient& x) { return x.storage.expired(); });
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only making the empty list could throw.
KeptWork::~KeptWork() {
  drop_where([&](const KeptEntry& entry) { return entry.owner == this; });
}

std::shared_ptr<const Buffer> KeptWork::find(std::span<const Tensor> values) const {
  const Lock lock(pantry.get().mutex);
  std::list<KeptEntry>& entries = pantry.get().entries;
  const auto own = std::ranges::find(entries, this, &KeptEntry::owner);
  if (own == entries.end() || !std::ranges::equal(own->ingredients, values, &Ingredient::is))
    return nullptr;
  entries.splice(entries.begin(), entries, own);
  return own->memory;
}

void KeptWork::keep(std::span<const Tensor> values, std::shared_ptr<const Buffer> memory,
                    int64_t bytes) const {
  if (std::ranges::any_of(values, may_change)) return;
  std::list<KeptEntry> added = {{this, {}, std::move(memory), bytes}};
  for (const Tensor& value : values) {
    const Elements& elements = state_of(value).elements;
    added.front().ingredients.push_back({elements.storage, elements.data, elements.strides});
  }
  drop_where([&](const KeptEntry& entry) { return entry.owner == this || has_lost_a_value(entry); },
             std::move(added));
}

int64_t most_kept_bytes() {
  static constinit Lazy<int64_t> limit;
  return limit.get([] {
    const std::string_view text = environment("GRADFUSE_KEPT_MIB");
    uint32_t mebibytes = 1024;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
    if (!text.empty() && (error != std::errc() || end != text.end()))
      fail("GRADFUSE_KEPT_MIB must be a whole number, but got \"{}\"", text);
    return int64_t{mebibytes} << 20;
  });
}

int64_t kept_bytes() {
  drop_where([](const KeptEntry& entry) { return has_lost_a_value(entry); });
  return bytes_in_pantry;
}

void drop_work_kept_from(std::span<const Tensor> values) {
  drop_where([&](const KeptEntry& entry) {
    return std::ranges::any_of(values, [&](const Tensor& value) {
      return value.defined() && std::ranges::any_of(entry.ingredients, [&](const Ingredient& x) {
               return x.shares_memory(value);
             });
    });
  });
}

void drop_all_kept_work() {
  drop_where([](const KeptEntry&) { return true; });
}

}  // namespace gradfuse::detail
