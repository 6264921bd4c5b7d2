#include "compiler/known_calls.h"

#include <algorithm>
#include <ranges>

namespace gradfuse::detail {

bool counts_toward_limit(const Script& script) {
  // A constant that changes makes a variant, which should not push the function over its limit and
  // into eager calls. Every eighth variant still counts, so that it cannot go on compiling for
  // ever.
  constexpr int variants_in_a_run = 8;
  return script.variant % variants_in_a_run == 0;
}

const Shortcut* KnownCalls::find_shortcut(const Arguments& arguments, const Closure* closure,
                                          Shape& sizes) const {
  // The oldest match wins, since later ones are more general and so slower.
  for (const auto& shortcut : shortcuts) {
    if (shortcut->signature.matches(arguments, sizes) &&
        (!closure || closure->is_as_in(shortcut->snapshot)))
      return shortcut.get();
    sizes.clear();
  }
  return nullptr;
}

const EagerSignature* KnownCalls::find_eager(const Arguments& arguments) const {
  for (const auto& each : eager) {
    if (Shape sizes; each->signature.matches(arguments, sizes)) return each.get();
  }
  return nullptr;
}

Candidates KnownCalls::find_candidates(const Arguments& arguments) const {
  Candidates found;
  for (const auto& entry : entries) {
    Shape sizes;
    if ((entry->scope != 0 && !is_open(entry->scope)) ||
        (!found.entries.empty() &&
         !same(entry->signature.symbols(), found.entries[0]->signature.symbols())) ||
        !entry->signature.fits(arguments, sizes))
      continue;
    found.entries.push_back(entry.get());
    found.scripts.push_back(entry->script);
    found.sizes = std::move(sizes);
  }
  return found;
}

Signature KnownCalls::new_signature(const Arguments& arguments, std::optional<bool> dynamic) const {
  const Signature* earlier = nullptr;
  for (const auto& entry : entries) {
    if (entry->signature.has_ranks_of(arguments)) earlier = &entry->signature;
  }
  return {arguments, earlier, dynamic};
}

int KnownCalls::counted_entries() const {
  return static_cast<int>(std::ranges::count_if(entries, [](const auto& entry) {
    return entry->scope == 0 && counts_toward_limit(*entry->script);
  }));
}

std::string KnownCalls::difference(const Entry& entry, const Arguments& arguments,
                                   const Closure* closure) const {
  std::string reason;
  Shape sizes;
  if (!entry.signature.matches(arguments, sizes, &reason) || !closure) return reason;
  for (const auto& shortcut : shortcuts | std::views::reverse) {
    sizes.clear();
    if (shortcut->signature.matches(arguments, sizes))
      return closure->difference_from(shortcut->snapshot);
  }
  return reason;
}

}  // namespace gradfuse::detail
