#include <nanobind/stl/filesystem.h>

#include "trees.h"

namespace gradfuse::python {
namespace {

template <class Optimizer>
nb::class_<Optimizer> bind_optimizer(nb::module_& module, const char* name, const char* doc) {
  const auto step = [](const Optimizer& self, nb::handle gradients) {
    std::vector<Tensor> values;
    for (const tree::Leaf& leaf : tree::flatten(Tree{nb::borrow(gradients)}).leaves)
      values.push_back(leaf.value());
    released([&] { self.step(values); });
  };
  return nb::class_<Optimizer>(module, name, doc)
      .def("step", step, "gradients"_a, "Takes a tree with one gradient for each parameter.")
      .def(
          "parameters", [](const Optimizer& self) { return self.parameters(); },
          "The variables that it updates.")
      .def(
          "lr", [](const Optimizer& self) { return self.lr(); },
          "The learning rate, as a variable.");
}

void bind_optimizers(nb::module_& module) {
  using Variables = const std::vector<Variable>&;
  const optim::SGDOptions sgd;
  bind_optimizer<optim::SGD>(module, "_SGD", "Stochastic gradient descent.")
      .def(
          "__init__",
          [](optim::SGD* self, Variables parameters, double lr, double momentum,
             double weight_decay, bool nesterov) {
            new (self) optim::SGD(parameters, {lr, momentum, weight_decay, nesterov});
          },
          "params"_a, "lr"_a = sgd.lr, "momentum"_a = sgd.momentum, nb::kw_only(),
          "weight_decay"_a = sgd.weight_decay, "nesterov"_a = sgd.nesterov);
  const optim::AdamOptions adam;
  bind_optimizer<optim::Adam>(module, "_Adam", "Adam, with bias correction.")
      .def(
          "__init__",
          [](optim::Adam* self, Variables parameters, double lr, std::pair<double, double> betas,
             double eps, double weight_decay) {
            new (self) optim::Adam(parameters, {lr, betas, eps, weight_decay});
          },
          "params"_a, "lr"_a = adam.lr, "betas"_a = adam.betas, "eps"_a = adam.eps,
          "weight_decay"_a = adam.weight_decay);
}

void bind_data(nb::module_& module) {
  using Batches = io::Batches<Tree>;
  module.def("_load_idx", bound(io::load_idx), "path"_a, "Reads an IDX file, plain or gzipped.");
  nb::class_<Batches>(module, "_Batches")
      .def(
          "__init__",
          [](Batches* self, nb::handle data, int64_t batch_size, bool shuffle, bool drop_last,
             const std::optional<Generator>& generator) {
            const Tree tree{nb::borrow(data)};
            released(
                [&] { new (self) Batches(tree, batch_size, {shuffle, drop_last, generator}); });
          },
          "data"_a, "batch_size"_a, "shuffle"_a, "drop_last"_a, "generator"_a.none())
      .def("size", &Batches::size)
      .def("batch", [](const Batches& self, int64_t index) {
        return AnyObject(released([&] { return self[index]; }).object);
      });
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def(
      "parameters", [](nb::handle model) { return parameters(Tree{nb::borrow(model)}); }, "tree"_a,
      "Each trainable variable of a tree once.");
  module.def(
      "named_parameters",
      [](nb::handle model) { return named_parameters(Tree{nb::borrow(model)}); }, "tree"_a,
      "Each trainable variable of a tree once, with its dotted path.");
  module.def("_linear_parameters",
             bound(+[](int64_t inputs, int64_t outputs, bool bias, DType dtype) {
               const nn::Linear layer(inputs, outputs, {bias, dtype});
               return std::pair(layer.weight, layer.bias);
             }));
  bind_optimizers(module);
  bind_data(module);
}

}  // namespace gradfuse::python
