#include "onnx/reading/tensor_data.h"

#include <gradfuse/ops/factories.h>

#include <charconv>
#include <cmath>

#include "core/number.h"
#include "core/tensor_state.h"
#include "onnx/reading/messages.h"

namespace gradfuse::detail::importer {
namespace {

/// The number of elements. It raises for sizes that no tensor can have.
size_t checked_count(const ModelSource& source, std::string_view what,
                     const std::vector<int64_t>& sizes) {
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
    source.raise("gives {} a negative size", what);
  return source.file().bytes_for(what, {sizes.begin(), sizes.end()}, 1);
}

std::string_view external_bytes(ModelSource& source, std::string_view what,
                                const proto::Tensor& tensor, size_t needed) {
  const auto number = [&](std::string_view key, uint64_t otherwise) {
    const auto entry = tensor.external.find(key);
    if (entry == tensor.external.end()) return otherwise;
    const std::string_view text = entry->second;
    uint64_t value = 0;
    if (const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
        error != std::errc() || end != text.end())
      source.raise("gives the data of {} the {} {}, which is no number", what, key,
                   in_quotes(text));
    return value;
  };
  const auto location = tensor.external.find("location");
  if (location == tensor.external.end()) source.raise("does not say where the data of {} is", what);
  if (needed == 0) return {};
  return source.external(what, location->second, number("offset", 0), number("length", needed));
}

/// Each integer holds one element, or one byte of packed ones.
std::string bytes_of_integers(const std::vector<int64_t>& integers, size_t width) {
  std::string bytes;
  for (const int64_t value : integers)
    bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof value));
  return bytes;
}

/// What a code of under 8 bits stands for.
double narrow_value(const ElementType& type, unsigned code) {
  const unsigned sign = 1U << (type.bits - 1);
  if (type.dtype != bfloat16) return code > type.largest ? code - 2.0 * sign : code;
  const unsigned one = 1U << type.fraction_bits;
  const auto exponent = static_cast<int>(code % sign / one);
  const double size =
      std::ldexp(code % one + (exponent > 0 ? one : 0),
                 std::max(exponent - 1, 0) + type.lowest_exponent - type.fraction_bits);
  return code >= sign ? -size : size;
}

/// A code starts every `stride` bits, from the lowest bit of the first byte on.
void unpack_codes(std::string_view data, const ElementType& type, DType dtype, size_t stride,
                  size_t count, std::byte* out) {
  const size_t item = itemsize(dtype), codes = size_t{1} << type.bits;
  std::vector<std::byte> table(codes * item);
  for (unsigned code = 0; code < codes; ++code)
    store_element(&table[code * item], dtype, narrow_value(type, code));
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits =
        io::files::little_endian(data.substr(i * stride / 8, 2)) >> i * stride % 8;
    std::memcpy(out + i * item, &table[bits % codes * item], item);
  }
}

}  // namespace

Initializer load_tensor(ModelSource& source, std::string_view message) {
  const proto::Tensor tensor = proto::read_tensor(source, message);
  const std::string what = "the tensor " + in_quotes(tensor.name);
  const ElementType* type = find_element_type(tensor.element);
  if (!type) source.raise("gives {} the unknown element type {}", what, tensor.element);
  const DType dtype = type->dtype.value_or(float32);
  Initializer loaded{
      std::string(tensor.name), no_slot, {}, dtype, type->bits == 0 ? nullptr : type};
  if (!type->dtype) return loaded;
  const size_t count = checked_count(source, what, tensor.sizes);
  size_t bits = type->bits == 0 ? 8 * itemsize(dtype) : type->bits;
  const bool is_listed = !tensor.is_external && !tensor.raw && !tensor.integers.empty();
  if (is_listed && bits == 6) bits = 8;
  const size_t needed = (count * bits + 7) / 8;
  const std::string listed = is_listed ? bytes_of_integers(tensor.integers, (bits + 7) / 8) : "";
  const std::string_view data = tensor.is_external ? external_bytes(source, what, tensor, needed)
                                : is_listed        ? listed
                                                   : tensor.raw.value_or(tensor.floats);
  if (data.size() != needed)
    source.raise("has {} bytes of data for {}, but its sizes need {}", data.size(), what, needed);
  source.spend(sizeof(TensorState) + sizeof(Storage));
  loaded.tensor = filled(dtype, tensor.sizes, [&](std::byte* out) {
    if (type->float8 != io::files::Float8::None) {
      io::files::convert_elements(data, {dtype, false, type->float8}, out);
    } else if (type->bits != 0) {
      unpack_codes(data, *type, dtype, bits, count, out);
    } else if (dtype == bool_) {
      std::ranges::transform(data, out, [](char byte) { return std::byte(byte != 0); });
    } else {
      std::ranges::copy(std::as_bytes(std::span(data)), out);
    }
  });
  return loaded;
}

Initializer load_sparse_tensor(ModelSource& source, std::string_view message) {
  const proto::SparseTensor sparse = proto::read_sparse_tensor(source, message);
  Initializer loaded = load_tensor(source, sparse.values);
  if (!loaded.tensor.defined()) return loaded;
  const std::string what = "the sparse tensor " + in_quotes(loaded.name);
  const size_t total = checked_count(source, what, sparse.sizes);
  const size_t item = itemsize(loaded.tensor.dtype());
  source.spend(total * item);
  const Tensor indices = load_tensor(source, sparse.indices).tensor;
  // Each value has a position in the flattened tensor, or else an index along each axis.
  const bool is_flat = indices.defined() && indices.dim() == 1;
  const auto sizes = is_flat ? std::vector{static_cast<int64_t>(total)} : sparse.sizes;
  const std::string_view values = bytes_in(loaded.tensor);
  if (!indices.defined() || indices.dtype() != int64 ||
      indices.numel() != values.size() / item * sizes.size() || (total == 0 && !values.empty()))
    source.raise("gives {} indices that do not match its values", what);
  loaded.tensor = filled(loaded.tensor.dtype(), sparse.sizes, [&](std::byte* out) {
    std::fill_n(out, total * item, std::byte());
    const auto* index = indices.data<int64_t>();
    for (size_t start = 0; start < values.size(); start += item) {
      int64_t position = 0;
      for (const int64_t size : sizes) {
        if (*index < 0 || *index >= size) source.raise("gives {} an index out of range", what);
        position = position * size + *index++;
      }
      std::memcpy(out + position * item, &values[start], item);
    }
  });
  return loaded;
}

}  // namespace gradfuse::detail::importer
