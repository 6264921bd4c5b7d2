#include <nanobind/stl/function.h>

#include "trees.h"

namespace gradfuse::python {
namespace {

/// Calls `function(memory, argument)`.
template <class Argument>
auto on_memory(nb::handle function) {
  return [function = share(function)](std::span<std::byte> data, Argument argument) {
    const nb::gil_scoped_acquire locked;
    (*function)(nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(data.data()),
                                                  std::ssize(data), PyBUF_WRITE)),
                argument);
  };
}

/// `given` has an attribute for each field.
detail::Transport transport_of(nb::handle given) {
  using Query = std::function<bool()>;
  return {nb::cast<int>(given.attr("rank")),
          nb::cast<int>(given.attr("size")),
          nb::cast<Query>(given.attr("serves_this_thread")),
          nb::cast<Query>(given.attr("connect")),
          nb::cast<std::function<void()>>(given.attr("announce_end")),
          nb::cast<std::function<std::optional<int>()>>(given.attr("find_ended")),
          on_memory<DType>(given.attr("sum")),
          on_memory<int>(given.attr("broadcast"))};
}

}  // namespace

void bind_dist(nb::module_& module) {
  using detail::Communicator;
  module.def("_is_launched_rank", &detail::is_launched_rank);
  nb::class_<Communicator>(module, "_Communicator")
      .def("__init__",
           [](Communicator* self, nb::handle transport) {
             new (self) Communicator(transport_of(transport));
           })
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("leave", &Communicator::leave, nb::call_guard<nb::gil_scoped_release>())
      .def(
          "all_reduce",
          [](const Communicator& self, nb::handle tree, bool averages) {
            const detail::NamedTree named = name_tree(tree);
            return read_tree(released([&] {
              return self.all_reduce(named,
                                     {averages ? dist::ReduceOp::Mean : dist::ReduceOp::Sum});
            }));
          },
          "tree"_a.none(), "averages"_a)
      .def(
          "broadcast",
          [](const Communicator& self, nb::handle tree, int root) {
            const detail::NamedTree named = name_tree(tree);
            return read_tree(released([&] { return self.broadcast(named, root); }));
          },
          "tree"_a.none(), "root"_a);
}

}  // namespace gradfuse::python
