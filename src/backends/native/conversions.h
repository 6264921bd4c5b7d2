#pragma once

#include <gradfuse/operand.h>

#include "backends/native/loop_ir.h"
#include "backends/native/target.h"

/// How each dtype lives in memory and in registers. Bytes are computed as 32-bit integers and
/// 16-bit floats as `float32`, always holding a value that their own dtype has.
namespace gradfuse::detail::native {

loop::Scalar register_scalar(DType dtype);
loop::Scalar memory_scalar(DType dtype);

loop::Value from_memory(loop::Value stored, DType dtype, const Target& target);
loop::Value to_memory(loop::Value value, DType dtype, const Target& target);

/// A value of any register type as a `dtype`, by the rules of `convert` for numbers.
loop::Value cast(loop::Value value, DType dtype, const Target& target);

loop::Value literal(loop::Builder& builder, const Number& number, DType dtype);

}  // namespace gradfuse::detail::native
