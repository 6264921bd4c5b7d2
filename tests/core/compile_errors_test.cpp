#include <sstream>

#include "support/c_program.h"

// C++ that looks right and is not must be refused with one error, which says what to write.
namespace {

/// The compiler's lines of errors for these statements.
std::vector<std::string> errors_of(const std::string& statements) {
  const TemporaryFolder folder;
  write_file(folder.path() / "main.cpp",
             "#include <gradfuse/control_flow.h>\n#include <gradfuse/custom_derivatives.h>\n"
             "#include <gradfuse/ops/elementwise.h>\n#include <gradfuse/ops/indexing.h>\n"
             "#include <gradfuse/training/module.h>\nusing namespace gradfuse;\n"
             "void run(Tensor x, Tensor dx, Variable v) {" +
                 statements + "}");
  const bool compiles =
      succeeds(folder.path(), "LC_ALL=C c++ -std=c++20 -fsyntax-only -I'" TEST_FOLDER
                              "/../include' main.cpp 2>log");
  std::vector<std::string> errors;
  std::istringstream log(read_file(folder.path() / "log"));
  for (std::string line; std::getline(log, line);) {
    if (line.find("error:") != std::string::npos) errors.push_back(line);
  }
  EXPECT_EQ(compiles, errors.empty());
  return errors;
}

auto one_error(const std::string& text) { return testing::ElementsAre(HasSubstr(text)); }

TEST(CompileErrors, TheRightSpellingsHaveNone) {
  EXPECT_THAT(errors_of(R"(
      dx = index_put(dx, {0}, x[1]); dx += x[dx]; v += 1; v.assign(index_put(v, {0}, x[v]));
      scan([](auto c, auto s) { return std::tuple(std::pair(s, s), s); }, std::tuple(x, x), x);
      cond(x > 0, [&] { return v; }, [&] { return x; });)"),
              testing::IsEmpty());
}

TEST(CompileErrors, AssigningToAnElementPointsToIndexPut) {
  for (const char* statement : {"dx[0] = x[1];", "dx[0] += 1;", "x.index({0, 1}) = 2.0;",
                                "v[x] = v;", "v.index({0}) *= x;"})
    EXPECT_THAT(errors_of(statement), one_error("x = index_put(x, {i}, value)")) << statement;
}

TEST(CompileErrors, ALoopOrABranchOfTheWrongTypeGetsOneLine) {
  for (const char* result : {"c + s", "std::pair(std::pair(c, c), s)", "std::tuple(c, s, s)"}) {
    EXPECT_THAT(errors_of(std::string("auto [last, ys] = scan([](Tensor c, Tensor s) { return ") +
                          result + "; }, x, x);"),
                one_error("scan: the body must"))
        << result;
  }
  EXPECT_THAT(errors_of("while_loop([](Tensor) { return true; }, [](Tensor c) { return c; }, x);"),
              one_error("while_loop: the condition must"));
  EXPECT_THAT(errors_of("while_loop([](Tensor c) { return c > 0; }, [](Tensor) {}, x);"),
              one_error("while_loop: the body must"));
  EXPECT_THAT(errors_of("cond(x > 0, [&] { return x; }, [&] { return std::pair(x, x); });"),
              one_error("cond: both branches must"));
}

TEST(CompileErrors, AWrapperOfALambdaWithCapturesIsNoTree) {
  EXPECT_THAT(errors_of("parameters(checkpoint([v](const Tensor& y) { return y * v; }));"),
              testing::Contains(HasSubstr("could hide variables")));
}

}  // namespace
