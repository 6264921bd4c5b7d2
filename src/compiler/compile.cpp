#include <gradfuse/compile.h>

#include <algorithm>

#include "compiler/capture_cache.h"
#include "compiler/whole_capture.h"
#include "core/tree.h"

namespace gradfuse::detail {

CaptureCache& CompiledCore::cache() const {
  if (!cache_) fail("needs a compiled function, but got a moved-from one");
  return *cache_;
}

CompiledCore::CompiledCore(const CompileOptions& options, Location where) {
  const OpScope op("compile", where);
  cache_ = CaptureCache::make(
      {options.name.empty() ? "the function compiled at " + spell_location(where) : options.name,
       choose_backend(options.backend, options.mode, options.options), options.dynamic,
       options.fullgraph, options.disable, options.recompile_limit, options.frozen});
}

CompiledCore CompiledCore::for_rebuilt_function() const {
  return cache_ && cache_->settings().frozen ? CompiledCore(CaptureCache::make(cache_->settings()))
                                             : *this;
}

tree::Flat CompiledCore::call(const std::type_info& types, WriteTrees arguments, Body body,
                              const WriteTrees* context) const {
  return cache().call(Arguments(types, arguments, context), body);
}

compiler::Explanation CompiledCore::explain(const std::type_info& types, WriteTrees arguments,
                                            Body body, const WriteTrees* context) const {
  return cache().explain(Arguments(types, arguments, context), body);
}

Prepared CompiledCore::prepare(WriteTrees arguments, Body body) const {
  const OpScope op("prepare", Location());
  const CacheSettings& settings = cache().settings();
  if (const EntryPointer& backend = settings.backend.entry; backend && backend->name != "native")
    fail("needs a function of the backend \"native\", but {} has {}", settings.name,
         describe(*backend));
  return prepare_function(settings.name, flatten_written(arguments), body);
}

CompileStats CompiledCore::stats() const { return cache_ ? cache_->stats() : CompileStats(); }

void CompiledCore::check_unchanged(const tree::Flat& before, WriteTrees now) {
  tree::Flat after;
  TreeWriter writer(after);
  writer.expected = before.leaves;
  now(writer);
  const auto identity = [](const tree::Leaf& leaf) {
    return leaf.tensor() && !leaf.tensor()->defined() ? 0 : id_of_leaf(leaf);
  };
  if (before.structure != after.structure ||
      !std::ranges::equal(writer.expected, after.leaves, {}, identity, identity)) {
    fail<compiler::GraphCaptureError>(
        "a compiled function changed an argument that it takes by reference, but its body has a "
        "copy. Return the new value, assign it to a variable, or close over the object and do not "
        "pass it");
  }
}

}  // namespace gradfuse::detail
