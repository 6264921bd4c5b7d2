#include "onnx/call.h"

#include "onnx/reading/source.h"

namespace gradfuse::detail::importer {

const Value& Call::value(size_t input) const {
  if (!has(input)) fail<FormatError>("needs its input {}, which is left out", input);
  return inputs_[input];
}

std::vector<Tensor> Call::tensors(size_t first) const {
  std::vector<Tensor> all;
  for (size_t i = first; i < inputs_.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Operand Call::operand(size_t input) const {
  const std::optional<Number> number = value(input).number();
  if (!number || !value(input).shape().empty()) return (*this)[input];
  return std::visit([](auto x) { return Operand(x); }, *number);
}

Dim Call::size(size_t input) const {
  const Shape all = sizes(input);
  if (all.size() != 1) fail<ShapeError>("input {} must be one number, but got {}", input, all);
  return all[0];
}

Axes Call::integers(size_t input) const {
  Axes all;
  for (const Dim& size : sizes(input)) all.push_back(size.specialize());
  return all;
}

double Call::real(size_t input) const {
  const std::vector<double> all = value(input).to_reals();
  if (all.size() != 1)
    fail<ShapeError>("input {} must be one number, but has {}", input, all.size());
  return all[0];
}

std::optional<Shape> Call::sizes(size_t input, std::string_view name) const {
  if (has(input)) return sizes(input);
  const auto* listed = setting<std::vector<int64_t>>(name, false);
  return listed ? std::optional<Shape>(*listed) : std::nullopt;
}

template <class T>
const T* Call::setting(std::string_view name, bool is_required) const {
  const auto& settings = step_.settings;
  const auto found = std::ranges::find(settings, name, &std::pair<std::string, Setting>::first);
  if (found == settings.end() && !is_required) return nullptr;
  if (found == settings.end()) fail<FormatError>("needs the attribute {}", name);
  const T* value = std::get_if<T>(&found->second);
  if (!value) fail<FormatError>("its attribute {} has the wrong type", name);
  return value;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  const auto* found = setting<int64_t>(name, !otherwise);
  return found ? *found : otherwise.value_or(0);
}

double Call::real(std::string_view name, double otherwise) const {
  const auto* found = setting<double>(name, false);
  return found ? *found : otherwise;
}

std::string_view Call::text(std::string_view name,
                            std::optional<std::string_view> otherwise) const {
  const auto* found = setting<std::string>(name, !otherwise);
  return found ? *found : otherwise.value_or("");
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> allowed) const {
  const std::string_view found = text(name, *allowed.begin());
  if (std::ranges::find(allowed, found) == allowed.end())
    fail<FormatError>("{} must be one of {}, but got {}", name, comma_list(allowed),
                      in_quotes(found));
  return found;
}

Axes Call::integers(std::string_view name) const {
  const auto* found = setting<std::vector<int64_t>>(name, false);
  return found ? Axes(*found) : Axes();
}

Axes Call::integers(std::string_view name, size_t count, int64_t otherwise) const {
  Axes found = integers(name);
  if (found.empty()) found.resize(count, otherwise);
  if (found.size() != count)
    fail<ShapeError>("{} must have {} numbers, but has {}", name, count, found.size());
  return found;
}

const Block& Call::block(std::string_view name) const {
  return **setting<std::shared_ptr<Block>>(name, true);
}

int64_t Call::axis(std::optional<int64_t> otherwise) const {
  return from_front(integer("axis", otherwise), value(0).shape().size());
}

const ElementType& Call::type(std::string_view name, const ElementType* otherwise) const {
  const int64_t code = integer(name, otherwise ? std::optional(0) : std::nullopt);
  const ElementType& found = code == 0 && otherwise ? *otherwise : element_type(code);
  if (!frame_ || found.bits != 0 || !found.dtype) return found;
  return element_type(frame_->actual(*found.dtype));
}

int64_t from_front(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    fail<IndexError>("the axis must be from {} to {}, but got {}", -count, count - 1, axis);
  return axis < 0 ? axis + count : axis;
}

Axes axes_between(int64_t first, int64_t end) {
  Axes axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Tensor of_rank(const Tensor& x, int64_t least, int64_t most) {
  if (x.dim() >= least && x.dim() <= most) return x;
  fail<ShapeError>("needs a tensor with {} axes, but got {}",
                   least == most ? std::to_string(least) : fmt::format("{} to {}", least, most),
                   type_name(x));
}

Tensor along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape = {vector.numel()};
  shape.resize(static_cast<size_t>(rank - axis), 1);
  return reshape(vector, shape);
}

Tensor indexed(const Tensor& x, int64_t axis, Index index) {
  std::vector<Index> indices;
  while (std::ssize(indices) < axis) indices.emplace_back(std::in_place_type<Slice>);
  indices.push_back(std::move(index));
  return x.index(indices);
}

Tensor at_least_single(const Tensor& x) {
  return x.dtype() == float16 || x.dtype() == bfloat16 ? x.to(float32) : x;
}

}  // namespace gradfuse::detail::importer
