#pragma once

#include <gradfuse/operand.h>

#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"
#include "core/dtype.h"

/// How each dtype lives in memory and in registers. Narrower integers are computed in 32 bits and
/// narrower floats as `float32`, always holding a value that their own dtype has.
namespace gradfuse::detail::codegen {

loop::Scalar register_scalar(DType dtype);
loop::Scalar memory_scalar(DType dtype);

loop::Value from_memory(loop::Value stored, DType dtype, const Target& target);
loop::Value to_memory(loop::Value value, DType dtype, const Target& target);

/// Whether the dtype is unsigned and fills its register. The loop IR compares and converts integers
/// as signed, so it would take the large values of such a dtype for negative.
constexpr bool uses_sign_bit(DType dtype) { return is_unsigned(dtype) && info(dtype).bits >= 32; }

/// Flips the sign bit where `uses_sign_bit` holds, so that signed comparisons give the right order.
loop::Value comparable(loop::Value value, DType dtype);

/// A value of any register type as a `dtype`, by the rules of `convert` for numbers. An integer
/// counts as signed.
loop::Value cast(loop::Value value, DType dtype, const Target& target);
/// The same for a value of the dtype `from`.
loop::Value cast(loop::Value value, DType from, DType dtype, const Target& target);

loop::Value literal(loop::Builder& builder, const Number& number, DType dtype);

}  // namespace gradfuse::detail::codegen
