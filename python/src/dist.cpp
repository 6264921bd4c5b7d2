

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

}  // namespace

void bind_dist(nb::module_& module) {
  using detail::Communicator;
  nb::class_<Communicator>(module, "_Communicator")
      .def("__init__",
           [](Communicator* self, int rank, int size, const nb::callable& sum,
              const nb::callable& broadcast) {
             new (self)
                 Communicator({rank, size, on_memory<DType>(sum), on_memory<int>(broadcast)});
           })
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("leave", &Communicator::leave)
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
