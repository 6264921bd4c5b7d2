#include <random>

#include "support/support.h"

namespace {

class RandomProgram {
 public:
  RandomProgram(unsigned seed, int scale, Tensors inputs)
      : engine_(seed), scale_(scale), values_(std::move(inputs)) {}

  Tensors run() {
    for (int steps = 3 + below(10); steps > 0; --steps) values_.push_back(step());
    return {values_.back(), any(), any()};
  }

 private:
  int below(int64_t limit) { return static_cast<int>(engine_() % static_cast<uint64_t>(limit)); }

  /// Recent values are likelier, which makes chains.
  Tensor any() {
    const int64_t count = std::ssize(values_);
    return values_[static_cast<size_t>(count - 1 - std::min(below(count), below(count)))];
  }

  static bool broadcasts(const Tensor& a, const Tensor& b) {
    for (int64_t axis = -1; axis >= -std::min(a.dim(), b.dim()); --axis) {
      if (a.size(axis) != b.size(axis) && a.size(axis) != 1 && b.size(axis) != 1) return false;
    }
    return true;
  }

  Tensor combine(const Tensor& a) {
    Tensor b = any();
    for (int tries = 0; !broadcasts(a, b); ++tries) b = tries < 5 ? any() : a;
    return below(3) == 0   ? a * gf::tanh(b)
           : below(2) == 0 ? a - b
                           : gf::where(a > b + 0.123, a, b * 0.5);
  }

  Tensor step() {
    const Tensor x = any();
    if (x.dim() == 0) return combine(x);
    const int axis = below(x.dim());
    const gf::Dim size = x.size(axis);
    switch (below(24)) {
      case 0: return gf::transpose(x, axis, below(x.dim()));
      case 1: return gf::flatten(x, axis);
      case 2: return gf::reshape(x, {size, -1});
      case 3: return size > 2 ? gf::narrow(x, axis, below(2), size - 1) : gf::unsqueeze(x, axis);
      case 4: return gf::mean(x, axis, {.keepdim = below(2) == 0});
      case 5: return gf::sum(gf::tanh(x), below(2) == 0 ? gf::Axes() : gf::Axes(-1));
      case 6: return gf::softmax(x, axis);
      case 7: return x - gf::amax(gf::detach(x), axis, {.keepdim = true});
      case 8:
        return x.dim() == 1 || x.size(-2) > 99 * std::min<int64_t>(scale_, 2)
                   ? -x
                   : gf::matmul(gf::tanh(x), gf::transpose(x, -1, -2));
      case 9: return gf::index_select(x, axis, gf::tensor<int64_t>({0, size > 1 ? 1 : 0, 0}));
      case 10: return gf::flip(x, axis);
      case 11:
        return x.numel() > 2000 * scale_
                   ? -x
                   : gf::concat({x, gf::tanh(x), gf::narrow(x, axis, 0, 1)}, axis);
      case 12: return below(2) == 0 ? gf::cumsum(x, axis) / size : gf::cumprod(gf::cos(x), axis);
      case 13:
        return x.index({gf::ellipsis, gf::Slice(gf::none, gf::none, below(2) == 0 ? 2 : -3)});
      case 14:
        return gf::pad(x, {below(3), below(2)},
                       {.mode = below(2) == 0 ? gf::PadMode::Constant : gf::PadMode::Replicate});
      case 15:
        return x.dim() < 2 || x.dim() > 3
                   ? gf::sin(x)
                   : gf::avg_pool1d(x, 3, {.stride = 1 + below(3), .padding = 1});
      case 16:
        return x.dim() != 3 || x.numel() > 500 * scale_
                   ? gf::prod(gf::cos(x), axis)
                   : gf::conv1d(x, gf::tanh(gf::narrow(x, 2, 0, 1 + below(x.size(2).specialize()))),
                                {.stride = 1 + below(2), .padding = below(2)});
      default: return x.numel() > 2000 * scale_ ? gf::tanh(x) : combine(x);
    }
  }

  std::mt19937 engine_;
  int64_t scale_;
  Tensors values_;
};

}  // namespace

Program random_program(unsigned seed, int scale) {
  return [=](const Tensors& inputs) {
    gf::GradientTape tape;
    tape.watch(inputs);
    Tensors results = RandomProgram(seed, scale, inputs).run();
    const Tensor total = gf::sum(gf::tanh(results[0])) + gf::mean(results[1]);
    for (Tensor& gradient : tape.gradient(total, inputs, {.allow_unused = true})) {
      results.push_back(std::move(gradient));
    }
    return results;
  };
}
