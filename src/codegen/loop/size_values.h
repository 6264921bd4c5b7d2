#pragma once

#include "codegen/loop/loop_values.h"
#include "core/sizes/polynomial.h"
#include "core/sizes/symbolic.h"

namespace gradfuse::detail::codegen {

/// Computes symbolic sizes in generated code, where their symbols have `values`.
class SizeValues {
 public:
  /// If `fits` is given, each sum and product updates it, so that it ends up false if any of them
  /// comes near to overflowing.
  SizeValues(loop::Builder& builder, Shape symbols, loop::Values values,
             loop::Value* fits = nullptr)
      : builder_(builder), symbols_(std::move(symbols)), values_(std::move(values)), fits_(fits) {}

  /// For a body, whose symbols have the first of `values`.
  SizeValues within(const Shape& symbols, const loop::Values& values) const {
    return {builder_, symbols, values, fits_};
  }

  loop::Value operator()(const Dim& size) const { return evaluate_in(*this, size); }
  loop::Values operator()(const Shape& sizes) const;
  loop::Value holds(const Guard& guard) const;

  // The arithmetic of `evaluate_in`.
  loop::Value constant(int64_t value) const { return builder_.integer(value); }
  loop::Value symbol(const Factor& factor) const;
  loop::Value add(loop::Value a, loop::Value b) const { return checked(loop::Opcode::Add, a, b); }
  loop::Value multiply(loop::Value a, loop::Value b) const {
    return checked(loop::Opcode::Mul, a, b);
  }
  static loop::Value divide(loop::Value a, loop::Value b);

 private:
  loop::Value checked(loop::Opcode opcode, loop::Value a, loop::Value b) const;

  loop::Builder& builder_;
  Shape symbols_;
  loop::Values values_;
  loop::Value* fits_;
};

}  // namespace gradfuse::detail::codegen
