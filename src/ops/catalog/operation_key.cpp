#include "ops/catalog/operation_key.h"

#include "core/number.h"
#include "runtime/capture/capture.h"

namespace gradfuse::detail {

void KeyWriter::add(const Tensor& tensor) { capture_.add_to_key(key_, tensor); }

[[gnu::flatten]] void KeyWriter::add(const Operand& operand) {
  const auto& value = Access::state(operand).value;
  if (const Tensor* tensor = std::get_if<Tensor>(&value)) {
    if (tensor->defined() && is_complex_number(*tensor))
      key_.is_complete = false;
    else
      add(*tensor);
    return;
  }
  // Numbers and sizes start with a negative tag, which cannot be mistaken for a tensor's node id.
  if (const Number* number = std::get_if<Number>(&value)) {
    key_.add(-2 - static_cast<int64_t>(number->index()));
    key_.add(bits_of(*number));
  } else if (const Dim* size = std::get_if<Dim>(&value)) {
    key_.add(int64_t{-1});
    key_.add(*size);
  } else {
    key_.is_complete = false;
  }
}

void KeyWriter::add(const RunningStatistic& statistic) {
  if (const Tensor* tensor = std::get_if<Tensor>(&statistic))
    add(*tensor);
  else
    key_.is_complete = false;
}

void KeyWriter::add(const Index& index) {
  write(index.index());
  if (const Dim* position = std::get_if<Dim>(&index)) write(*position);
  if (const Tensor* tensor = std::get_if<Tensor>(&index)) write(*tensor);
  if (const Slice* slice = std::get_if<Slice>(&index)) {
    write(slice->start);
    write(slice->stop);
    write(slice->step);
  }
}

}  // namespace gradfuse::detail
