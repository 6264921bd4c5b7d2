#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include "ops/binder.h"
#include "trees.h"

// A Python layer holds its own variables. It gets them from the C++ constructor, and hands them
// back to C++ for a forward pass that is more than one operation.
namespace gradfuse::python {
namespace {

using MaybeVariable = std::optional<Variable>;
using Source = const std::optional<Generator>&;

template <class Layer>
std::vector<std::pair<std::string, Variable>> variables_of(const Layer& layer) {
  std::vector<std::pair<std::string, Variable>> found;
  for (const auto& [path, leaf] : tree::flatten_with_path(layer))
    found.emplace_back(path, *leaf.variable());
  return found;
}

void bind_constructors(nb::module_& module) {
  const auto def = [&](const char* name, auto make) { module.def(name, bound(+make)); };
  def("_new_linear", [](int64_t inputs, int64_t outputs, bool bias, DType dtype) {
    return variables_of(nn::Linear(inputs, outputs, {bias, dtype}));
  });
  module.def("_new_embedding",
             bound(+[](int64_t rows, int64_t size, std::optional<int64_t> padding, DType dtype) {
               return variables_of(nn::Embedding(rows, size, {padding, dtype}));
             }),
             "rows"_a, "size"_a, "padding"_a.none(), "dtype"_a);
  def("_new_conv", [](int rank, int64_t inputs, int64_t outputs, const Shape& kernel,
                      int64_t groups, bool bias, DType dtype) {
    const nn::ConvOptions options{.groups = groups, .bias = bias, .dtype = dtype};
    if (rank == 1) return variables_of(nn::Conv1d(inputs, outputs, kernel, options));
    return rank == 2 ? variables_of(nn::Conv2d(inputs, outputs, kernel, options))
                     : variables_of(nn::Conv3d(inputs, outputs, kernel, options));
  });
  def("_new_conv_transpose", [](int rank, int64_t inputs, int64_t outputs, const Shape& kernel,
                                int64_t groups, bool bias, DType dtype) {
    const nn::ConvTransposeOptions options{.groups = groups, .bias = bias, .dtype = dtype};
    if (rank == 1) return variables_of(nn::ConvTranspose1d(inputs, outputs, kernel, options));
    return rank == 2 ? variables_of(nn::ConvTranspose2d(inputs, outputs, kernel, options))
                     : variables_of(nn::ConvTranspose3d(inputs, outputs, kernel, options));
  });
  def("_instance_norm_forward", [](int rank, In x, const std::vector<MaybeVariable>& fields,
                                   double eps) {
    const auto run = [&]<int Rank>() {
      return nn::InstanceNorm<Rank>(FromFields(), fields.at(0), fields.at(1), eps).forward(x);
    };
    return rank == 1 ? run.operator()<1>() : rank == 2 ? run.operator()<2>() : run.operator()<3>();
  });
  def("_new_layer_norm", [](const Shape& shape, bool affine, bool bias, DType dtype) {
    return variables_of(
        nn::LayerNorm(shape, {.elementwise_affine = affine, .bias = bias, .dtype = dtype}));
  });
  def("_new_group_norm", [](int64_t groups, int64_t channels, bool affine, DType dtype) {
    return variables_of(nn::GroupNorm(groups, channels, {.affine = affine, .dtype = dtype}));
  });
  def("_new_batch_norm", [](int64_t channels, bool affine, bool tracks, DType dtype) {
    return variables_of(nn::BatchNorm1d(
        channels, {.affine = affine, .track_running_stats = tracks, .dtype = dtype}));
  });
  def("_new_attention", [](int64_t size, int64_t heads, double dropout, bool bias, DType dtype) {
    return variables_of(nn::MultiheadAttention(size, heads, {dropout, bias, false, dtype}));
  });
  def("_new_recurrent", [](bool is_lstm, int64_t inputs, int64_t size, int64_t layers, bool bias,
                           double dropout, bool bidirectional, DType dtype) {
    const nn::RecurrentOptions options{layers, bias, false, dropout, bidirectional, dtype};
    return is_lstm ? variables_of(nn::LSTM(inputs, size, options))
                   : variables_of(nn::GRU(inputs, size, options));
  });
}

Tensor batch_norm_forward(int rank, In x, const std::vector<MaybeVariable>& fields, double eps,
                          double momentum) {
  const auto run = [&]<class Layer>() {
    return Layer(FromFields(), fields.at(0), fields.at(1), fields.at(2), fields.at(3), fields.at(4),
                 eps, momentum)
        .forward(x);
  };
  if (rank == 1) return run.operator()<nn::BatchNorm1d>();
  return rank == 2 ? run.operator()<nn::BatchNorm2d>() : run.operator()<nn::BatchNorm3d>();
}

std::pair<Tensor, std::optional<Tensor>> attention_forward(
    const std::tuple<Variable, MaybeVariable, Variable, MaybeVariable>& fields, int64_t heads,
    double dropout, bool batch_first, In query, In key, In value,
    const std::vector<std::optional<Tensor>>& masks, bool is_causal, bool need_weights) {
  const auto& [weight, bias, out_weight, out_bias] = fields;
  const nn::MultiheadAttention layer(FromFields(), weight, bias,
                                     {FromFields(), out_weight, out_bias}, heads, dropout,
                                     batch_first);
  return layer.forward(
      query.tensor(), key.tensor(), value.tensor(),
      {masks.at(0).value_or(Tensor()), masks.at(1).value_or(Tensor()), is_causal, need_weights});
}

/// It gives the output, and then the final states.
std::vector<Tensor> recurrent_forward(
    bool is_lstm,
    const std::vector<std::tuple<Variable, Variable, MaybeVariable, MaybeVariable>>& weights,
    bool batch_first, double dropout, bool bidirectional, In x,
    const std::vector<AnyOperand>& given) {
  detail::Recurrent fields{{}, batch_first, dropout, bidirectional};
  for (const auto& [ih, hh, bias_ih, bias_hh] : weights)
    fields.weights.push_back({ih, hh, bias_ih, bias_hh});
  std::vector<Tensor> states = to_tensors(given);
  states.resize(2);
  if (!is_lstm) {
    const auto [output, state] =
        nn::GRU(FromFields(), std::move(fields)).forward(x.tensor(), states[0]);
    return {output, state};
  }
  const auto [output, state] = nn::LSTM(FromFields(), std::move(fields))
                                   .forward(x.tensor(), std::pair(states[0], states[1]));
  return {output, state.first, state.second};
}

void bind_initializers(nb::module_& module) {
  using namespace nn::init;
  const auto generator = "generator"_a = nb::none();
  module.def("_init_constant", bound(constant), "x"_a, "value"_a,
             "Fills a variable with one number.");
  module.def("_init_uniform", bound(uniform), "x"_a, "low"_a = 0.0, "high"_a = 1.0, generator,
             "Fills a variable with uniform numbers.");
  module.def("_init_normal", bound(nn::init::normal), "x"_a, "mean"_a = 0.0, "std"_a = 1.0,
             generator, "Fills a variable with normal numbers.");
  for (const auto& [name, fill] : {std::pair("_init_xavier_uniform", &xavier_uniform),
                                   {"_init_xavier_normal", &xavier_normal}}) {
    module.def(
        name,
        [fill = fill](const Variable& weight, double gain, Source source) {
          released([&] { fill(weight, {gain, source}); });
        },
        "weight"_a, "gain"_a = 1.0, generator,
        "With a deviation of gain over the root of the mean of the two fans.");
  }
  for (const auto& [name, fill] : {std::pair("_init_kaiming_uniform", &kaiming_uniform),
                                   {"_init_kaiming_normal", &kaiming_normal}}) {
    module.def(
        name,
        [fill = fill](const Variable& weight, double gain, bool fan_out, Source source) {
          released([&] { fill(weight, {gain, fan_out, source}); });
        },
        "weight"_a, nb::kw_only(), "gain"_a = KaimingOptions().gain, "fan_out"_a = false, generator,
        "With a deviation of gain over the root of the fan in, or out.");
  }
}

}  // namespace

void bind_modules(nb::module_& module) {
  module.def(
      "parameters", [](nb::handle model) { return parameters(whole_tree(model)); }, "tree"_a,
      "Each trainable variable of a tree once.");
  module.def(
      "named_parameters", [](nb::handle model) { return named_parameters(whole_tree(model)); },
      "tree"_a, "Each trainable variable of a tree once, with its dotted path.");
  module.def(
      "state_dict",
      [](nb::handle object) {
        const auto leaves = tree::flatten_with_path(whole_tree(object));
        return released([&] { return detail::values_by_path(leaves); });
      },
      "tree"_a, "The value of each tensor and variable of a tree, under its dotted path.");
  module.def(
      "_cast",
      [](nb::handle model, DType dtype) {
        return AnyObject(nn::cast(whole_tree(model), dtype).object);
      },
      "module"_a, "dtype"_a,
      "A copy whose floating-point tensors and variables have another dtype.");
  module.def(
      "_to",
      [](nb::handle model, const AnyDevice& device) {
        return AnyObject(nn::to(whole_tree(model), device.operator Device()).object);
      },
      "module"_a, "device"_a, "A copy of a tree, with its tensors and variables on a device.");
  bind_constructors(module);
  module.def("_batch_norm_forward", bound(batch_norm_forward));
  module.def("_attention_forward", bound(attention_forward));
  module.def("_recurrent_forward", bound(recurrent_forward));
  bind_initializers(module);
}

}  // namespace gradfuse::python
