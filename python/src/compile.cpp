#include <fmt/core.h>

#include "backends.h"
#include "closure_guards.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::CompiledCore;

/// Messages name an argument by its position or its keyword.
void write_arguments(detail::TreeWriter& writer, const nb::tuple& positional,
                     const nb::dict& keywords) {
  const auto write = [&](const auto& key, nb::handle value) {
    writer.enter(key);
    write_tree(writer, value);
    writer.leave();
  };
  writer.length(positional.size());
  for (size_t i = 0; const nb::handle value : positional) write(i++, value);
  writer.length(keywords.size());
  for (const auto& [keyword, value] : keywords) {
    const auto name = nb::cast<std::string>(keyword);
    writer.text(name);
    write(name, value);
  }
}

tree::Flat run_body(nb::handle function, const tree::Flat& flat) {
  const nb::gil_scoped_acquire locked;
  detail::TreeReader reader(flat.structure, flat.leaves);
  nb::list positional;
  for (size_t left = reader.length(); left > 0; --left)
    positional.append(detail::TreeNode<Tree>::read(reader).object);
  const nb::dict keywords;
  for (size_t left = reader.length(); left > 0; --left) {
    const nb::object name = nb::cast(reader.text());
    keywords[name] = detail::TreeNode<Tree>::read(reader).object;
  }
  tree::Flat result = tree::flatten(Tree{function(*positional, **keywords)});

  tree::Flat after;
  detail::TreeWriter writer(after);
  write_arguments(writer, nb::tuple(positional), keywords);
  CompiledCore::check_unchanged(flat, after);
  return result;
}

/// Gives `use`, without the GIL, the types, the writer, the body and the context that a
/// `CompiledCore` takes.
template <class Use>
auto with_flat_call(nb::handle function, ClosureGuards& guards, const nb::tuple& positional,
                    const nb::dict& keywords, const Use& use) {
  const ClosureGuards::Snapshot closure = guards.look();
  const auto write_closure = [&](detail::TreeWriter& writer) { guards.write(closure, writer); };
  const detail::WriteTrees context = write_closure;
  const auto write = [&](detail::TreeWriter& writer) {
    const nb::gil_scoped_acquire locked;
    write_arguments(writer, positional, keywords);
  };
  const auto body = [&](const tree::Flat& flat) { return run_body(function, flat); };
  return released([&] { return use(typeid(Tree), write, body, &context); });
}

AnyObject call_compiled(const CompiledCore& core, nb::handle function, ClosureGuards& guards,
                        const nb::tuple& positional, const nb::dict& keywords) {
  return read_tree(with_flat_call(function, guards, positional, keywords,
                                  [&](const auto&... parts) { return core.call(parts...); }));
}

compiler::Explanation explain(const CompiledCore& core, nb::handle function, ClosureGuards& guards,
                              const nb::tuple& positional, const nb::dict& keywords) {
  return with_flat_call(function, guards, positional, keywords,
                        [&](const auto&... parts) { return core.explain(parts...); });
}

void bind_reports(nb::module_& module) {
  using compiler::Explanation;
  using compiler::KernelReport;
  nb::class_<CompileStats>(module, "CompileStats", "What a compiled function has done so far.")
      .def_ro("calls", &CompileStats::calls)
      .def_ro("captures", &CompileStats::captures)
      .def_ro("fallbacks", &CompileStats::fallbacks)
      .def_ro("kernels", &CompileStats::kernels)
      .def_ro("kernels_compiled", &CompileStats::kernels_compiled)
      .def_ro("arena_bytes", &CompileStats::arena_bytes)
      .def("__repr__", [](const CompileStats& self) {
        return fmt::format(
            "CompileStats(calls={}, captures={}, fallbacks={}, kernels={}, kernels_compiled={}, "
            "arena_bytes={})",
            self.calls, self.captures, self.fallbacks, self.kernels, self.kernels_compiled,
            self.arena_bytes);
      });
  nb::class_<KernelReport>(module, "_KernelReport", "One kernel, loop or opaque call.")
      .def_ro("operations", &KernelReport::operations)
      .def_ro("seconds", &KernelReport::seconds)
      .def_ro("flops", &KernelReport::flops)
      .def_ro("bytes", &KernelReport::bytes);
  nb::class_<Explanation>(
      module, "_Explanation",
      "What a compiled function does with some arguments. Print it for a report.")
      .def_ro("name", &Explanation::name)
      .def_ro("fallback", &Explanation::fallback, "Why the call runs eagerly, if it does.")
      .def_ro("graph", &Explanation::graph)
      .def_ro("graphviz", &Explanation::graphviz,
              "The graph in the DOT language, with a box around each kernel.")
      .def_ro("kernels", &Explanation::kernels)
      .def_ro("guards", &Explanation::guards, "What another call must have to reuse this capture.")
      .def_ro("recompiles", &Explanation::recompiles, "Why each capture but the first was made.")
      .def("__repr__", [](const Explanation& self) { return to_string(self); });
}

}  // namespace

void bind_compile(nb::module_& module) {
  bind_reports(module);
  nb::class_<ClosureGuards>(module, "_ClosureGuards",
                            nb::type_slots(ClosureGuards::slots_for_the_collector()))
      .def(nb::init<const nb::list&>());
  nb::class_<CompiledCore>(module, "_CaptureCache")
      .def(
          "__init__",
          [](CompiledCore* self, const AnyObject& backend, const std::string& mode,
             const compiler::Options& options, std::optional<bool> dynamic, bool fullgraph,
             int recompile_limit, const std::string& name, bool disable) {
            const CompileOptions all{to_backend(backend), mode, options, dynamic, fullgraph,
                                     recompile_limit,     name, disable};
            released([&] { new (self) CompiledCore(all, nowhere); });
          },
          "backend"_a.none(), "mode"_a, "options"_a, "dynamic"_a.none(), "fullgraph"_a,
          "recompile_limit"_a, "name"_a, "disable"_a)
      .def("call", &call_compiled)
      .def("explain", &explain)
      .def("stats", &CompiledCore::stats, nb::call_guard<WithoutGil>());
  nb::class_<detail::NestedRegion>(module, "_NestedRegion")
      .def(
          "__init__",
          [](detail::NestedRegion* self, const AnyObject& forward, const AnyObject& backward,
             int limit, const std::string& name) {
            const compiler::RegionSettings settings{
                {to_backend(forward), to_backend(backward)}, limit, {}, name};
            released([&] { new (self) detail::NestedRegion(settings, nowhere); });
          },
          "fw_compiler"_a.none(), "bw_compiler"_a.none(), "max_reuse_entries"_a, "name"_a)
      .def("core", &detail::NestedRegion::core, nb::call_guard<WithoutGil>());
}

}  // namespace gradfuse::python
