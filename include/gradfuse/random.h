#pragma once

#include <gradfuse/tensor.h>

#include <memory>
#include <optional>

namespace gradfuse {

namespace detail {
struct GeneratorState;
}

/// A source of random numbers: a seed and a count of the draws made. Copies share the state.
///
/// A seed gives the same draws eager or compiled, for any thread count.
class GRADFUSE_API Generator {
 public:
  explicit Generator(uint64_t seed = 0);

  /// Starts again from `seed`.
  void manual_seed(uint64_t seed) const;
  uint64_t initial_seed() const;

 private:
  friend detail::Access;

  std::shared_ptr<detail::GeneratorState> state_;
};

/// The generator that serves when none is given. Its seed starts as 0.
GRADFUSE_API const Generator& default_generator();

/// Seeds the default generator.
GRADFUSE_API void manual_seed(uint64_t seed);

struct RandomOptions {
  std::optional<DType> dtype = {};
  std::optional<Generator> generator = {};
};

/// Uniform numbers in [0, 1).
GRADFUSE_API Tensor rand(const Shape& shape, const RandomOptions& options = {},
                         detail::Location where = detail::Location::current());

}  // namespace gradfuse
