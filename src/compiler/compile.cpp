#include <gradfuse/compile.h>

#include <algorithm>
#include <atomic>
#include <forward_list>

#include "compiler/specialization.h"
#include "core/tree.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

std::string name_of(const CompileOptions& options, Location where) {
  if (!options.name.empty()) return options.name;
  const std::string_view path = where.file_name();
  return fmt::format("the function compiled at {}:{}", path.substr(path.rfind('/') + 1),
                     where.line());
}

}  // namespace

/// The specializations of one compiled function. A call finds its own without taking a lock.
class CaptureCache {
 public:
  CaptureCache(const CompileOptions& options, Location where)
      : options_(options), name_(name_of(options, where)), backend_(find_backend(options.backend)) {
    if (options.recompile_limit < 1) {
      fail("recompile_limit must be at least 1, but got {}", options.recompile_limit);
    }
  }

  tree::Flat call(const Arguments& arguments, CompiledCore::Body body) {
    calls_.fetch_add(1, std::memory_order_relaxed);
    if (options_.disable) return body(arguments.flat);
    require_defined(arguments.flat.leaves, [&](size_t leaf) {
      return fmt::format("{} of {}", name_leaf("argument", arguments.write, leaf), name_);
    });
    Shape sizes;
    if (const Specialization* found = find(arguments, sizes)) [[likely]] {
      return found->region() ? found->run(arguments, std::move(sizes))
                             : run_eagerly(arguments, body);
    }
    const std::shared_ptr<const Specialization> scoped = last_scoped();
    if (scoped && is_open(scoped->scope()) && scoped->signature().matches(arguments, sizes)) {
      return scoped->run(arguments, std::move(sizes));
    }
    return admits_capture(arguments) ? capture(arguments, body) : run_eagerly(arguments, body);
  }

  CompileStats stats() const {
    CodeStats code;
    for (const Entry* entry = oldest_; entry; entry = entry->newer) {
      if (const RegionPointer& region = entry->specialization->region())
        code.include(region->stats());
    }
    if (const auto scoped = last_scoped()) code.include(scoped->region()->stats());
    return {calls_, captures_, fallbacks_, code.kernels, code.kernels_compiled, code.arena_bytes};
  }

 private:
  struct Entry {
    std::shared_ptr<const Specialization> specialization;
    int number = 0;  // From 1.
    std::atomic<const Entry*> newer = nullptr;
  };

  /// The oldest match wins, since later ones are more general and so slower.
  const Specialization* find(const Arguments& arguments, Shape& sizes) const {
    for (const Entry* entry = oldest_; entry; entry = entry->newer) {
      if (entry->specialization->signature().matches(arguments, sizes)) {
        return entry->specialization.get();
      }
      sizes.clear();
    }
    return nullptr;
  }

  std::shared_ptr<const Specialization> last_scoped() const {
    const Lock lock(mutex_);
    return scoped_;
  }

  bool admits_capture(const Arguments& arguments) {
    const Entry* newest = newest_;
    const bool full = newest && newest->number >= options_.recompile_limit;
    if (!newest || (!full && !logs(LogTopic::Recompiles))) return true;
    if (full && warned_ && !options_.fullgraph) return false;

    Shape sizes;
    std::string reason;
    newest->specialization->signature().matches(arguments, sizes, &reason);
    if (!full) {
      write_log(fmt::format("capturing {} again, because {}", name_, reason));
      return true;
    }
    const std::string problem = fmt::format("{} has reached its recompile_limit of {}, and now {}",
                                            name_, options_.recompile_limit, reason);
    if (options_.fullgraph) fail<compiler::GraphCaptureError>("{}", problem);
    if (!warned_.exchange(true)) warn(problem + ". New signatures run eagerly");
    return false;
  }

  tree::Flat run_eagerly(const Arguments& arguments, CompiledCore::Body body) {
    ++fallbacks_;
    const Journal journal;
    return body(arguments.flat);
  }

  tree::Flat capture(const Arguments& arguments, CompiledCore::Body body) {
    const Signature* earlier = nullptr;
    for (const Entry* entry = oldest_; entry; entry = entry->newer) {
      const Signature& signature = entry->specialization->signature();
      if (signature.has_form_of(arguments)) earlier = &signature;
    }
    const auto made =
        std::make_shared<Specialization>(Signature(arguments, earlier, options_.dynamic));
    const Journal journal;
    std::optional<tree::Flat> eager_result = made->capture(
        arguments, body, {name_, arguments.flat.leaves, !options_.fullgraph}, backend_);
    ++(eager_result ? fallbacks_ : captures_);
    keep(made, arguments);
    if (eager_result) return std::move(*eager_result);

    // Inside another capture, matching passes this one's guards on to it.
    Shape sizes;
    if (std::string reason; !made->signature().matches(arguments, sizes, &reason)) {
      fail("internal error: {} does not match its own capture: {}", name_, reason);
    }
    return made->run(arguments, std::move(sizes));
  }

  void keep(const std::shared_ptr<const Specialization>& made, const Arguments& arguments) {
    const Lock lock(mutex_);
    if (made->scope() != 0) {
      scoped_ = made;
      return;
    }
    // Other threads may have captured meanwhile.
    Entry* newest = newest_;
    const int count = newest ? newest->number : 0;
    if (Shape sizes; count >= options_.recompile_limit || find(arguments, sizes)) return;
    Entry& entry = entries_.emplace_front();
    entry.specialization = made;
    entry.number = count + 1;
    (newest ? newest->newer : oldest_) = &entry;
    newest_ = &entry;
  }

  CompileOptions options_;
  std::string name_;
  const Backend& backend_;
  std::atomic<const Entry*> oldest_ = nullptr;
  std::atomic<Entry*> newest_ = nullptr;
  std::atomic<int64_t> calls_ = 0, captures_ = 0, fallbacks_ = 0;
  std::atomic<bool> warned_ = false;

  mutable std::mutex mutex_;
  std::forward_list<Entry> entries_;
  /// The last one that is valid only within a transform or a capture. It counts toward no limit.
  std::shared_ptr<const Specialization> scoped_;
};

CompiledCore::CompiledCore(const CompileOptions& options, Location where) {
  const OpScope op("compile", where);
  cache_ = std::make_shared<CaptureCache>(options, where);
}

tree::Flat CompiledCore::call(const std::type_info& types, WriteTrees arguments, Body body) const {
  if (!cache_) fail("needs a compiled function, but got a moved-from one");
  return cache_->call(Arguments(types, arguments), body);
}

CompileStats CompiledCore::stats() const { return cache_ ? cache_->stats() : CompileStats(); }

void CompiledCore::check_unchanged(const tree::Flat& before, const tree::Flat& after) {
  const auto identity = [](const tree::Leaf& leaf) {
    return leaf.tensor() && !leaf.tensor()->defined() ? 0 : id_of_leaf(leaf);
  };
  if (before.structure != after.structure ||
      !std::ranges::equal(before.leaves, after.leaves, {}, identity, identity)) {
    fail<compiler::GraphCaptureError>(
        "a compiled function changed an argument that it takes by reference, which its caller "
        "would not see. Return the new value, or assign it to a variable");
  }
}

}  // namespace gradfuse::detail
