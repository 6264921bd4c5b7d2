// The C++ half of the Python test that passes programs between the languages. It checks the program
// in its first argument, and writes its own to the second.

#include <gradfuse/gradfuse.h>

#include <iostream>

namespace gf = gradfuse;

namespace {

// The fields are in the other order than Python's.
struct Pair {
  gf::Tensor right, left;
  GRADFUSE_FIELDS(right, left)
};

struct Summary {
  gf::Tensor low, high;
  GRADFUSE_FIELDS(low, high)
};

Pair pair_of(int64_t rows) {
  return {gf::randn({rows, 1}, {gf::float64}), gf::randn({rows, 3}, {gf::float64})};
}

bool agree(const gf::Tensor& a, const gf::Tensor& b) {
  return a.shape() == b.shape() && gf::amax(gf::abs(a - b)).item<double>() < 1e-12;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const gf::Variable weight(gf::reshape(gf::arange(6), {3, 2}).to(gf::float64) / 4);
  const auto summarize = [&](const Pair& pair, double scale) {
    const gf::Tensor y = gf::tanh(gf::matmul(pair.left, weight)) * pair.right;
    return Summary{gf::sum(y * y) * scale, y};
  };
  const gf::ExportedProgram program = gf::load_program(argv[1]);
  const auto loaded = [&](const Pair& pair, double scale) {
    return program.call<Summary>("forward", pair, scale);
  };
  for (const Pair& pair : {pair_of(1), pair_of(6)}) {
    const auto hessian = [&](const auto& f) {
      return gf::hessian([&](const gf::Tensor& x) { return f(Pair{pair.right, x}, 0.5).low; })(
          pair.left);
    };
    if (!agree(loaded(pair, 0.5).high, summarize(pair, 0.5).high) ||
        !agree(hessian(loaded), hessian(summarize)))
      throw gf::Error("the loaded program gives other results");
  }
  gf::export_program(summarize, std::tuple(pair_of(4), 0.5), {.dynamic = true}).save(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
