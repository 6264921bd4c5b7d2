#pragma once

#include "core/diagnostics.h"
#include "ops/catalog/catalog.h"
#include "ops/catalog/options.h"

namespace gradfuse::detail {

/// Gives an operation its arguments, from those of a trace. It is the inverse of `TraceWriter`.
class TraceReader {
 public:
  TraceReader(const CatalogRow& row, std::span<const Tensor> inputs, const OpAttributes& attributes)
      : row_(row), inputs_(inputs), attributes_(attributes) {}

  /// The next parameter.
  template <class T>
  T read() {
    if constexpr (std::same_as<T, Operand>) {
      return next_operand();
    } else {
      T value = {};
      read_into({}, value);
      return value;
    }
  }

  /// Read it before the parameters.
  DType read_default_dtype() {
    DType dtype = float32;
    read_into(default_dtype_attribute, dtype);
    return dtype;
  }

  /// Raises if an input or an attribute is left over.
  void finish() const;

 private:
  template <class T>
  void read_into(std::string_view name, T& value) {
    if constexpr (OperationOptions<T>) {
      for_each_field(value, [&](std::string_view own, auto& field) { read_into(own, field); });
    } else if constexpr (requires(void (TraceReader::*exact)(T&)) { exact = &TraceReader::take; }) {
      take(value);
    } else if (const OpAttribute* given =
                   name.empty() ? next_attribute(is_optional<T>) : find(name)) {
      convert(*given, value);
    }
  }

  void take(Tensor& tensor);
  void take(std::optional<Operand>& operand);
  void take(std::vector<Tensor>& tensors);
  void take(std::vector<Index>& indices);
  void take(std::optional<Generator>&) {}

  void convert(const OpAttribute& given, bool& value) const;
  void convert(const OpAttribute& given, int64_t& value) const;
  void convert(const OpAttribute& given, double& value) const;
  void convert(const OpAttribute& given, StoredOperand& value);
  void convert(const OpAttribute& given, std::string& value) const;
  void convert(const OpAttribute& given, Device& value) const;
  void convert(const OpAttribute& given, NormOrder& value) const;
  void convert(const OpAttribute& given, Dim& value) const;
  void convert(const OpAttribute& given, Shape& value) const;
  void convert(const OpAttribute& given, Axes& value) const;
  void convert(const OpAttribute& given, std::vector<double>& value) const;
  template <class T>
  void convert(const OpAttribute& given, std::optional<T>& value) {
    convert(given, value.emplace());
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void convert(const OpAttribute& given, Enum& value) const {
    value = static_cast<Enum>(position_among(given, names_of(value)));
  }
  size_t position_among(const OpAttribute& given, std::span<const std::string_view> names) const;
  template <class T>
  const T& as(const OpAttribute& given, std::string_view kind) const;

  Operand next_operand();
  const OpAttribute* next_attribute(bool optional);
  const OpAttribute* find(std::string_view name);

  const CatalogRow& row_;
  std::span<const Tensor> inputs_;
  const OpAttributes& attributes_;
  size_t input_ = 0, parameter_ = 0;
  /// The attribute names looked up so far, so that `finish` can refuse any other. The last one is
  /// being converted, and errors name it. `RepeatedDraws` reads the first two, and the default
  /// dtype comes third.
  std::vector<std::string_view> asked_ = {"seed", "draw"};
};

}  // namespace gradfuse::detail
