#include "compiler/explain.h"

#include <algorithm>
#include <ostream>

#include "core/gpu/placement.h"
#include "ir/passes.h"
#include "ir/real_graphs.h"
#include "platform/float_state.h"

namespace gradfuse {
namespace detail {
namespace {

std::vector<std::string> name_inputs(const Feeds& feeds, const Arguments& arguments) {
  const std::vector<std::string> paths = describe_written(arguments.write).leaf_paths;
  std::vector<std::string> names(feeds.input_count, "random state");
  for (const auto& [input, leaf] : feeds.arguments) names[input] = "argument " + paths[leaf];
  for (const Feeds::Outside& outside : feeds.outside)
    names[outside.input] = state_of(outside.value).source.number ? "number" : "closed over";
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.input) names[*use.input] = use.leaf ? "argument " + paths[*use.leaf] : "variable";
  }
  return names;
}

std::string section(std::string_view title, std::span<const std::string> lines) {
  std::string text = lines.empty() ? "" : fmt::format("\n{}\n", title);
  for (const std::string& line : lines) text += fmt::format("  {}\n", line);
  return text;
}

std::vector<std::string> table_of(std::span<const compiler::KernelReport> kernels) {
  if (kernels.empty()) return {};
  const auto row = [](std::string_view number, const compiler::KernelReport& kernel) {
    std::string line =
        fmt::format("{:>5} {:>9} {:>11} {:>9}", number, spell_amount(kernel.seconds, "s"),
                    spell_amount(static_cast<double>(kernel.flops), "FLOP"),
                    spell_amount(static_cast<double>(kernel.bytes), "B"));
    for (const std::string& name : kernel.operations)
      line += (&name == kernel.operations.data() ? "   " : ", ") + name;
    return kernel.launches == 1 ? line : fmt::format("{} ({} times)", line, kernel.launches);
  };
  std::vector<std::string> lines = {
      fmt::format("{:>5} {:>9} {:>11} {:>9}   operations", "", "time", "work", "memory")};
  compiler::KernelReport total{{}, 0, 0, 0};
  for (const compiler::KernelReport& kernel : kernels) {
    lines.push_back(row(std::to_string(lines.size()), kernel));
    total = {
        {}, total.seconds + kernel.seconds, total.flops + kernel.flops, total.bytes + kernel.bytes};
  }
  lines.push_back(row("all", total));
  return lines;
}

}  // namespace

std::string spell_amount(double amount, std::string_view unit) {
  constexpr std::array prefixes = {"n", "µ", "m", "", "k", "M", "G", "T"};
  size_t prefix = 3;
  for (; amount > 0 && amount < 1 && prefix > 0; --prefix) amount *= 1000;
  for (; amount >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{:.3g} {}{}", amount, prefixes[prefix], unit);
}

void describe_run(const BoundCall& call, const Arguments& arguments, const Shape& sizes,
                  compiler::Explanation& explanation) {
  const Region& region = *call.region();
  const Feeds& feeds = call.captured().feeds;
  const UsualFloats usual;
  const Tensors inputs = feeds.peek(arguments.flat.leaves);
  std::optional<Profile> profile =
      region.executable(device_for(inputs)).profile(inputs, hints_of(sizes));
  if (!profile) profile = Profile{optimize(to_real_graph(region.graph()))};
  explanation.graph = to_string(profile->graph);
  explanation.graphviz = to_graphviz(*profile, explanation.name, name_inputs(feeds, arguments));
  for (const KernelRecord& kernel : profile->kernels)
    explanation.kernels.push_back(
        {kernel.names, kernel.seconds, kernel.operations, kernel.bytes, kernel.launches});
}

}  // namespace detail

using namespace detail;

std::string compiler::to_string(const Explanation& explanation) {
  std::string text =
      explanation.name +
      (explanation.fallback.empty() ? "\n" : " runs eagerly: " + explanation.fallback + "\n");
  std::vector<std::string> check;
  if (!explanation.check.empty())
    check = {spell_amount(explanation.check_seconds, "s") + " a call: " + explanation.check};
  text += section("Kernels", table_of(explanation.kernels)) + section("Check", check) +
          section("Guards", explanation.guards) +
          section("Captured again, because", explanation.recompiles);
  std::vector<std::string> lines;
  for (std::string_view rest = explanation.graph; !rest.empty();) {
    lines.emplace_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(rest.size(), lines.back().size() + 1));
  }
  return text + section("Graph", lines);
}

std::ostream& compiler::operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << to_string(explanation);
}

}  // namespace gradfuse
