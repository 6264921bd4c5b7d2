#include <elf.h>

#include <cstring>
#include <regex>
#include <set>

#include "backends/cpu/kernels/kernel_code.h"
#include "backends/cpu/kernels/products/blocking.h"
#include "backends/cpu/policy.h"
#include "codegen/llvm/machine_code.h"
#include "codegen/loop/loop_values.h"
#include "ir/passes.h"
#include "runtime/capture/capture.h"
#include "support/support.h"

namespace {

namespace codegen = gf::detail::codegen;
namespace cpu = gf::detail::cpu;
using namespace codegen::loop;

std::vector<Opcode> opcodes(const Function& function) {
  std::vector<Opcode> all;
  for (const Instruction& instruction : function.instructions) all.push_back(instruction.opcode);
  return all;
}

TEST(LoopIr, HoistsInvariantsMergesEqualValuesAndDropsDeadOnes) {
  Builder builder({Scalar::Pointer, Scalar::I64});
  const Value n = builder.argument(1);
  builder.repeat(n, n, n, [&](Value i) {
    static_cast<void>(i - n);
    builder.store(builder.argument(0), (i + n * n) ^ (i + n * n));
  });
  using enum Opcode;
  EXPECT_THAT(
      opcodes(builder.finish()),
      testing::UnorderedElementsAre(Argument, Argument, Mul, Loop, Add, Xor, Store, EndLoop));
  EXPECT_THAT(to_string(builder.finish()), testing::ContainsRegex("mul.*loop.*add"));
}

/// Something of every kind of kernel, for every dtype.
gf::detail::Graph varied_graph(gf::DType dtype) {
  gf::detail::Capture capture({.name = "varied"});
  const Tensor x = capture.add_input({dtype, {13, 21}});
  const Tensor index = capture.add_input({gf::int64, {13, 5}});
  const Tensor flipped = gf::transpose(x, 0, 1);
  std::vector<Tensor> results = {gf::tanh(gf::matmul(x, flipped)), gf::argmax(x, 1), gf::rand(9),
                                 gf::log(gf::gather(x, 1, index)), gf::softmax(x / 2, 1)};
  const Tensor image = gf::reshape(x, {1, 13, 3, 7});
  results.insert(
      results.end(),
      {gf::cumsum(x, 1), gf::cumprod(x, 0), gf::argsort(x), gf::pow(x, x), gf::erf(x), gf::round(x),
       gf::atan(x),
       gf::conv2d(image, gf::reshape(gf::narrow(x, 1, 0, 16), {4, 13, 2, 2}), {.padding = 1}),
       gf::transpose(gf::concat(Tensors(8, x)), 0, 1)});
  for (const gf::DType other : all_dtypes) results.push_back(flipped.to(other));
  return simplify(capture.finish(results, {}).graph);
}

std::vector<Function> functions_for(const gf::detail::Graph& graph, const codegen::Target& target) {
  std::vector<gf::detail::View> layouts;
  for (const auto input : graph.inputs()) {
    layouts.push_back(gf::detail::View::row_major(graph[input].type().shape));
  }
  const codegen::TargetPolicy policy = cpu::cpu_policy({.target = &target});
  const codegen::Program program = codegen::lower(graph, {layouts}, policy);
  const codegen::Schedule schedule = codegen::fuse(program, policy);
  std::vector<Function> functions;
  for (const cpu::Kernel& kernel : schedule.kernels) {
    const cpu::KernelSource source{program, schedule.stored, kernel, target};
    const cpu::KernelCode code = emit_kernel(source, {});
    functions.push_back(code.function);
    functions.insert(functions.end(), code.routines.begin(), code.routines.end());
  }
  return functions;
}

template <class T>
T read_at(const std::string& object, size_t offset) {
  T value;
  std::memcpy(&value, object.data() + offset, sizeof value);
  return value;
}

int count_undefined_symbols(const std::string& object) {
  const auto header = read_at<Elf64_Ehdr>(object, 0);
  int count = 0;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(object, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (section.sh_type != SHT_SYMTAB) continue;
    for (size_t at = sizeof(Elf64_Sym); at < section.sh_size; at += sizeof(Elf64_Sym)) {
      if (read_at<Elf64_Sym>(object, section.sh_offset + at).st_shndx == SHN_UNDEF) ++count;
    }
  }
  return count;
}

TEST(Targets, EveryKindOfKernelCompilesWithNoLibraryCall) {
  for (const auto& [triple, cpu, machine] : {std::tuple("aarch64-linux-gnu", "generic", EM_AARCH64),
                                             {"x86_64-linux-gnu", "x86-64", EM_X86_64},
                                             {"x86_64-linux-gnu", "x86-64-v4", EM_X86_64}}) {
    const codegen::Target target = codegen::make_target(triple, cpu);
    for (const gf::DType dtype : {gf::uint8, gf::int64, gf::float16, gf::bfloat16, gf::float64}) {
      for (const Function& function : functions_for(varied_graph(dtype), target)) {
        const std::string object =
            codegen::compile_object(std::array{codegen::Definition{&function, "kernel"}}, target);
        EXPECT_EQ(read_at<Elf64_Ehdr>(object, 0).e_machine, machine);
        EXPECT_EQ(count_undefined_symbols(object), 0) << cpu << " " << dtype;
      }
    }
  }
}

/// The registers that the assembly of a matrix product with an epilogue names.
std::set<std::string> registers_in_product(const codegen::Target& target, const std::regex& form) {
  gf::detail::Capture capture({.name = "product"});
  const Tensor x = capture.add_input({gf::float32, {96, 192}});
  const Tensors results = {gf::tanh(gf::matmul(x, gf::transpose(x, 0, 1)) + 1),
                           gf::matmul(gf::transpose(x, 0, 1), x)};
  std::set<std::string> names;
  for (const Function& function :
       functions_for(simplify(capture.finish(results, {}).graph), target)) {
    const std::string text = codegen::compile_object(
        std::array{codegen::Definition{&function, "kernel"}}, target, codegen::Form::Assembly);
    for (std::sregex_iterator found(text.begin(), text.end(), form);
         found != std::sregex_iterator(); ++found)
      names.insert(found->str(1));
  }
  return names;
}

TEST(Targets, ProductsKeepTheirSumsInTheWidestRegisters) {
  const auto x86 = [](const char* cpu) { return codegen::make_target("x86_64-linux-gnu", cpu); };
  // These are the registers that fused multiply-adds write: 24 of 32, or 12 of 16.
  EXPECT_GE(registers_in_product(x86("x86-64-v4"), std::regex(R"(vfmadd.*, %(zmm\d+))")).size(),
            24U);
  EXPECT_GE(registers_in_product(codegen::make_target("aarch64-linux-gnu", "neoverse-n1"),
                                 std::regex(R"(fmla\s+(v\d+)\.4s)"))
                .size(),
            24U);
  EXPECT_GE(registers_in_product(x86("x86-64-v3"), std::regex(R"(vfmadd.*, %(ymm\d+))")).size(),
            12U);
  EXPECT_THAT(registers_in_product(x86("x86-64-v3"), std::regex("(zmm)")), testing::IsEmpty());
}

TEST(Targets, BlocksFollowFromTheCaches) {
  const cpu::Tile tile{Scalar::F32, 16, 6, 4};
  const auto blocks = [&](const gf::detail::Caches& caches) {
    return cpu::choose_blocking({4096, 4096}, 4096, tile, caches, {.threads = 1});
  };
  for (const gf::detail::Caches caches :
       {gf::detail::Caches{32 << 10, 512 << 10}, {64 << 10, 2 << 20}}) {
    const auto [rows, columns, depth] = blocks(caches);
    EXPECT_EQ(depth.size * 4 * 16, caches.first);
    EXPECT_EQ(depth.size * columns.size * 4 * 4, caches.second);
  }
}

TEST(Targets, KnowTheirVectors) {
  EXPECT_EQ(codegen::make_target("x86_64-linux-gnu", "x86-64-v2").vector_bytes, 16);
  EXPECT_EQ(codegen::make_target("x86_64-linux-gnu", "x86-64-v3").vector_bytes, 32);
  EXPECT_EQ(codegen::make_target("x86_64-linux-gnu", "znver3").vector_bytes, 32);
  EXPECT_EQ(codegen::make_target("x86_64-linux-gnu", "x86-64-v4").vector_bytes, 64);
  EXPECT_EQ(codegen::make_target("x86_64-linux-gnu", "x86-64-v4", "-avx512bw").vector_bytes, 32);
  EXPECT_EQ(codegen::make_target("aarch64-linux-gnu", "neoverse-n1").vector_registers, 32);
  EXPECT_RAISES(gf::Error, codegen::make_target("aarch64-linux-gnu", "znver3"), "\"znver3\"");
}

}  // namespace
