#include <array>
#include <numbers>

#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

// Reduces an angle of any size, by Payne and Hanek's method. An angle is a 53-bit integer times a
// power of two. The leading bits of 2/π then only add whole turns, and the late ones are
// negligible, so the integer is multiplied by a window of 192 bits, 32 at a time.

namespace gradfuse::detail::codegen::math {
namespace {

/// 64 zeros, and then the bits of 2/π after the point.
constexpr std::array<uint32_t, 39> two_over_pi = {
    0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046};

loop::Value word_of_two_over_pi(loop::Value position) {
  loop::Value word = like(position, 0);
  for (size_t i = 2; i < two_over_pi.size(); ++i)
    word = select(equal(position, i), like(position, two_over_pi[i]), word);
  return word;
}

}  // namespace

ReducedAngle reduce_huge_angle(loop::Value x) {
  using namespace loop;
  constexpr int64_t low_half = 0xffffffff;
  Builder& builder = *x.builder;
  const Value bits = bits_of(abs(x)), zero = builder.integer(0);
  const Value low = bits & low_half, high = ((bits >> 32) & 0xfffff) | 0x100000;
  // The first bit of the window, which is worth two quarter turns.
  const Value start = (bits >> 52) - 1013;
  const Value last = (start >> 5) + 6;
  // From the least significant part up: the table's last word, the carry, and five parts so far.
  Values state(7, zero);
  state[0] = word_of_two_over_pi(last);
  state = builder.fold(
      zero, builder.integer(6), builder.integer(1), state, [&](Value i, const Values& now) {
        const Value word = word_of_two_over_pi(last - i - 1);
        const Value part = (((word << 32) | now[0]) >> (like(i, 32) - (start & 31))) & low_half;
        const Value sum = part * low + (now[1] & low_half);
        return Values{word,           (sum >> 32) + (now[1] >> 32) + part * high,
                      sum & low_half, now[2],
                      now[3],         now[4],
                      now[5]};
      });
  const Value top = (state[2] << 32) | state[3];
  const Value quadrant = (top + (int64_t{1} << 61)) >> 62;
  Value turns = convert(top - (quadrant << 62), Scalar::F64);
  for (int i = 1; i <= 3; ++i)
    turns =
        turns + convert(state[3 + static_cast<size_t>(i)], Scalar::F64) * std::ldexp(1.0, -32 * i);
  // The last term makes an infinite angle NaN.
  return {with_sign_of(turns * (std::numbers::pi * 0x1p-63), x) + x * 0,
          select(x < 0, compute(Opcode::Neg, quadrant), quadrant)};
}

}  // namespace gradfuse::detail::codegen::math
