#include <cmath>
#include <numbers>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

/// A last axis of one element holds a real number, and one of two a complex number.
Tensor from_parts(const Tensor& parts) {
  const Tensor x = at_least_single(parts);
  return x.size(-1) == 1 ? squeeze(x, -1) : complex(select(x, -1, 0), select(x, -1, 1));
}

Tensor to_parts(const Tensor& x, DType dtype) {
  return (is_complex(x.dtype()) ? view_as_real(x) : unsqueeze(x, -1)).to(dtype);
}

Tensor spectrum_of(const Tensor& x, const fft::FftOptions& options, bool is_one_sided) {
  if (is_one_sided && !is_complex(x.dtype())) return fft::rfft(x, options);
  const Tensor whole = fft::fft(x, options);
  return is_one_sided ? narrow(whole, options.dim, 0, whole.size(options.dim) / 2 + 1) : whole;
}

Results run_dft(const Call& call) {
  const Tensor parts = call[0], x = from_parts(parts);
  const int64_t given =
      call.has(2) ? call.size(2).specialize() : call.integer("axis", call.opset() < 20 ? 1 : -2);
  const fft::FftOptions options{call.has(1) ? std::optional(call.size(1)) : std::nullopt,
                                from_front(given, parts.shape().size())};
  const bool is_one_sided = call.flag("onesided");
  if (!call.flag("inverse")) return to_parts(spectrum_of(x, options, is_one_sided), parts.dtype());
  return to_parts(is_one_sided ? fft::irfft(x, options) : fft::ifft(x, options), parts.dtype());
}

Results run_stft(const Call& call) {
  // PyTorch's exporter leaves out the axis of the parts.
  const Tensor parts = of_rank(call[0], 2, 3),
               x = parts.dim() == 2 ? at_least_single(parts) : from_parts(parts);
  const Dim length = call.has(3) ? call.size(3) : call.has(2) ? call[2].numel() : x.size(1);
  Tensor frames = unfold(x, 1, length, call.size(1).specialize());
  if (call.has(2)) frames = frames * call[2];
  return to_parts(spectrum_of(frames, {}, call.flag("onesided", true)), parts.dtype());
}

/// The sum of cosines of 0, 1 and 2 periods, with these weights.
Results cosine_window(const Call& call, double constant, double first, double second) {
  const Dim size = call.size(0);
  const Tensor angles = arange(size, {float64}) * (2 * std::numbers::pi) /
                        (call.flag("periodic", true) ? size : size - 1);
  return converted(constant + first * cos(angles) + second * cos(2 * angles),
                   call.type("output_datatype", &element_type(float32)));
}

/// Triangles between frequencies that are evenly spaced in mels, each rounded down to a bin.
Results run_mel_weights(const Call& call) {
  const Dim bands = call.size(0), length = call.size(1);
  const double lowest = std::log1p(call.real(3) / 700), highest = std::log1p(call.real(4) / 700);
  const Tensor hertz =
      700 * expm1(arange(bands + 2, {float64}) * (highest - lowest) / (bands + 2) + lowest);
  const Tensor edges = floor(hertz * (length + 1) / call.size(2));
  const Tensor left = narrow(edges, 0, 0, bands), peak = narrow(edges, 0, 1, bands),
               right = narrow(edges, 0, 2, bands);
  const Tensor bins = unsqueeze(arange(length / 2 + 1, {float64}), 1);
  const Tensor slopes =
      where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak));
  return converted(where(bins == peak, 1, relu(slopes)),
                   call.type("output_datatype", &element_type(float32)));
}

}  // namespace

Operators signal_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"DFT", run_dft, Other, {1, at(1, 2)}},
      {"STFT", run_stft, Other, {.least = 2, .on_host = at(1, 3), .frozen = at(2)}},
      {"HannWindow", [](C c) { return cosine_window(c, 0.5, -0.5, 0); }, Other, {1, at(0)}},
      {"HammingWindow",
       [](C c) {
         const bool is_old = c.opset() < 29;
         return cosine_window(c, c.real("alpha", is_old ? 25.0 / 46 : 0.54F),
                              -c.real("beta", is_old ? 21.0 / 46 : 0.46F), 0);
       },
       Other,
       {1, at(0)}},
      {"BlackmanWindow", [](C c) { return cosine_window(c, 0.42, -0.5, 0.08); }, Other, {1, at(0)}},
      {"MelWeightMatrix", run_mel_weights, Other, {5, at(0, 1, 2, 3, 4)}},
  };
}

}  // namespace gradfuse::detail::importer
