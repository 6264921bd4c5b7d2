#include "core/diagnostics.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::CompiledCore;

/// Python's tape records inside `with`, and not from its construction.
struct ScopedTape {
  TapeOptions options;
  std::optional<GradientTape> tape = {};

  GradientTape& entered() {
    if (!tape)
      detail::fail<AutodiffError>("a GradientTape records inside `with`, but was never entered");
    return *tape;
  }
};

void bind_tape(nb::module_& module) {
  const auto gradient = [](ScopedTape& self, nb::handle targets, nb::handle sources,
                           const std::optional<AnyOperand>& seed, bool create_graph,
                           bool allow_unused) {
    const Tree from{nb::borrow(targets)};
    const Tree to{nb::borrow(sources)};
    const GradientOptions options{seed ? Operand(*seed).tensor() : Tensor(), create_graph,
                                  allow_unused};
    return AnyObject(
        released([&] { return self.entered().gradient(from, to, options, nowhere); }).object);
  };
  nb::class_<ScopedTape>(module, "GradientTape",
                         "Records operations on watched values, inside `with`.")
      .def(
          "__init__",
          [](ScopedTape* self, bool watch_variables) { new (self) ScopedTape{{watch_variables}}; },
          nb::kw_only(), "watch_variables"_a = true)
      .def(
          "__enter__",
          [](ScopedTape& self) -> ScopedTape& {
            if (self.tape)
              detail::fail<AutodiffError>(
                  "a GradientTape can be entered once, but was entered again");
            self.tape.emplace(self.options);
            return self;
          },
          nb::rv_policy::none)
      .def("__exit__", [](ScopedTape& self, const nb::args&) { self.entered().stop(); })
      .def(
          "stop", [](ScopedTape& self) { self.entered().stop(); }, "Ends the recording early.")
      .def(
          "watch",
          [](ScopedTape& self, nb::handle values) {
            self.entered().watch(Tree{nb::borrow(values)}, nowhere);
          },
          "tree"_a, "Follows later uses of every tensor and variable in a tree.")
      .def("gradient", gradient, "targets"_a, "sources"_a, nb::kw_only(), "seed"_a = nb::none(),
           "create_graph"_a = false, "allow_unused"_a = false,
           "The gradient of the sum of the targets, as a tree shaped like the sources.");
}

std::pair<Tensor, AnyObject> differentiate(const nb::callable& function, nb::handle inputs) {
  const Tree tree{nb::borrow(inputs)};
  const auto write = [&](detail::TreeWriter& writer) {
    detail::TreeNode<Tree>::write(writer, tree);
  };
  const auto body = [&](const tree::Flat& flat) {
    const nb::gil_scoped_acquire locked;
    const nb::object result = function(read_tree(flat));
    AnyOperand value;
    if (!nb::try_cast(result, value)) {
      detail::fail<AutodiffError>(
          "grad: the function must return a floating-point scalar, but returned a {}",
          nb::inst_name(result).c_str());
    }
    return Operand(value).tensor();
  };
  auto [value, gradient] = released([&] { return detail::differentiate(write, body, nowhere); });
  return {std::move(value), read_tree(gradient)};
}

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

AnyObject call_compiled(const CompiledCore& core, nb::handle function, const nb::tuple& positional,
                        const nb::dict& keywords) {
  const auto write = [&](detail::TreeWriter& writer) {
    const nb::gil_scoped_acquire locked;
    write_arguments(writer, positional, keywords);
  };
  const auto body = [&](const tree::Flat& flat) { return run_body(function, flat); };
  return read_tree(released([&] { return core.call(typeid(Tree), write, body); }));
}

void bind_compile(nb::module_& module) {
  nb::class_<CompileStats>(module, "CompileStats", "What a compiled function has done so far.")
      .def_ro("calls", &CompileStats::calls)
      .def_ro("captures", &CompileStats::captures)
      .def_ro("fallbacks", &CompileStats::fallbacks)
      .def_ro("kernels", &CompileStats::kernels)
      .def_ro("kernels_compiled", &CompileStats::kernels_compiled)
      .def_ro("arena_bytes", &CompileStats::arena_bytes);
  nb::class_<CompiledCore>(module, "_CaptureCache")
      .def(
          "__init__",
          [](CompiledCore* self, const std::string& backend, std::optional<bool> dynamic,
             bool fullgraph, int recompile_limit, const std::string& name, bool disable) {
            new (self) CompiledCore({backend, dynamic, fullgraph, recompile_limit, name, disable},
                                    nowhere);
          },
          "backend"_a, "dynamic"_a.none(), "fullgraph"_a, "recompile_limit"_a, "name"_a,
          "disable"_a)
      .def("call", &call_compiled)
      .def("stats", &CompiledCore::stats);
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_tape(module);
  module.def("_differentiate", &differentiate);
  bind_compile(module);
}

}  // namespace gradfuse::python
