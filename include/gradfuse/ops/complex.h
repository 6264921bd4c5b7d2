#pragma once

#include <gradfuse/operand.h>

/// The parts of complex numbers. Those that take one take a real number too. As in PyTorch, the
/// gradient of a complex number is that of its real part, plus `i` times that of its imaginary
/// part.
namespace gradfuse {

/// The complex numbers with these parts.
GRADFUSE_API Tensor complex(const Operand& real, const Operand& imag);
/// The complex numbers with these magnitudes and angles.
GRADFUSE_API Tensor polar(const Operand& abs, const Operand& angle);
/// The real part.
GRADFUSE_API Tensor real(const Operand& x);
/// The imaginary part, which is zero for real numbers.
GRADFUSE_API Tensor imag(const Operand& x);
/// The complex conjugate.
GRADFUSE_API Tensor conj(const Operand& x);
/// The angle from the positive real axis, in [-pi, pi].
GRADFUSE_API Tensor angle(const Operand& x);
/// `x / abs(x)`, and 0 at 0.
GRADFUSE_API Tensor sgn(const Operand& x);
/// Whether the imaginary part is zero.
GRADFUSE_API Tensor isreal(const Operand& x);
/// Complex numbers as real ones, with a new last axis for the two parts.
GRADFUSE_API Tensor view_as_real(const Operand& x);
/// The complex numbers whose two parts lie along the last axis.
GRADFUSE_API Tensor view_as_complex(const Operand& x);

}  // namespace gradfuse
