#pragma once

#include <cstdint>

/// The processor's floating-point settings, which each thread has, and which the host program or
/// any library in it may have changed.
namespace gradfuse::detail {

/// MXCSR on x86-64, and FPCR on AArch64.
using FloatState = uint64_t;

/// The bits to clear and set for no traps and rounding to nearest. The math functions depend on
/// that rounding. Traps must be off because unused lanes and untaken choices compute with arbitrary
/// values. Flush-to-zero stays as the host set it.
struct FloatStateChange {
  FloatState cleared, set;
};
inline constexpr FloatStateChange usual_on_x86{.cleared = 0x6000, .set = 0x1f80};
inline constexpr FloatStateChange usual_on_arm{.cleared = 0xc09f00, .set = 0};

#if defined(__x86_64__)
inline constexpr FloatStateChange usual_here = usual_on_x86;
inline constexpr FloatState flush_to_zero = 0x8040;

inline FloatState float_state() { return __builtin_ia32_stmxcsr(); }
inline void set_float_state(FloatState state) {
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(state));
}
#else
inline constexpr FloatStateChange usual_here = usual_on_arm;
inline constexpr FloatState flush_to_zero = 0x1000000;

inline FloatState float_state() {
  FloatState state = 0;
  asm volatile("mrs %0, fpcr" : "=r"(state));
  return state;
}
inline void set_float_state(FloatState state) { asm volatile("msr fpcr, %0" : : "r"(state)); }
#endif

/// While it exists, this thread has no traps and rounds to nearest.
class UsualFloats {
 public:
  /// `also_cleared` may be `flush_to_zero`.
  explicit UsualFloats(FloatState also_cleared = 0) {
    const FloatState usual = (before_ & ~(usual_here.cleared | also_cleared)) | usual_here.set;
    changed_ = usual != before_;
    if (changed_) set_float_state(usual);
  }
  UsualFloats(const UsualFloats&) = delete;
  UsualFloats& operator=(const UsualFloats&) = delete;
  ~UsualFloats() {
    if (changed_) set_float_state(before_);
  }

 private:
  FloatState before_ = float_state();
  bool changed_;
};

}  // namespace gradfuse::detail
