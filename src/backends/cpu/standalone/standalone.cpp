#include "backends/cpu/standalone/standalone.h"

#include <deque>

#include "backends/cpu/standalone/entry.h"
#include "codegen/cache/code_cache.h"
#include "platform/float_state.h"

namespace gradfuse::detail::cpu {
namespace {

/// Code addresses its constants with signed 32-bit offsets, so an object must stay under 2 GiB.
constexpr size_t most_constant_bytes = 2'000'000'000;

template <class Result, class... Args>
GRADFUSE_CALLS_GENERATED_CODE Result call(const MachineCode& code, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(code.address())(args...);
}

}  // namespace

std::string emit_procedures(std::span<const std::pair<std::string, Procedure>> procedures,
                            const Target& target) {
  const UsualFloats usual;
  Parts parts;
  std::deque<std::pair<std::string, loop::Function>> functions;
  for (const auto& [name, procedure] : procedures) {
    const Entry entry(procedure, target, parts);
    functions.emplace_back(name, entry.call(Entry::Linkage::Object));
    functions.emplace_back(name + "_workspace_bytes", entry.workspace_bytes());
  }
  std::vector<Definition> definitions;
  size_t bytes = 0;
  for (const Parts::Part& part : parts.all()) {
    if (const Tensor* constant = std::get_if<Tensor>(&part)) {
      definitions.push_back({bytes_in(*constant)});
      bytes += bytes_in(*constant).size();
    } else {
      definitions.push_back({&std::get<loop::Function>(part)});
    }
  }
  if (bytes > most_constant_bytes) {
    fail("an object can hold at most {} bytes of weights, but got {}. Take them as arguments",
         most_constant_bytes, bytes);
  }
  for (const auto& [name, function] : functions) definitions.push_back({&function, name});
  return compile_object(definitions, target);
}

LoadedProcedure::LoadedProcedure(const Procedure& procedure) {
  const UsualFloats usual;
  Parts parts;
  const Entry entry(procedure, host_target(), parts);
  const std::array own = {entry.call(Entry::Linkage::Table), entry.workspace_bytes()};
  std::vector<const loop::Function*> functions = {own.data(), &own[1]};
  for (const Parts::Part& part : parts.all()) {
    if (const auto* function = std::get_if<loop::Function>(&part)) functions.push_back(function);
  }
  code_ = load_functions(functions).code;

  table_.resize(procedure.inputs.size() + procedure.outputs.size());
  size_t next = own.size();
  for (const Parts::Part& part : parts.all()) {
    const Tensor* constant = std::get_if<Tensor>(&part);
    table_.push_back(constant ? static_cast<const void*>(bytes_in(*constant).data())
                              : code_[next++]->address());
    if (constant) constants_.push_back(*constant);
  }
  workspace_bytes_ = call<size_t>(*code_[1]);
  if (workspace_bytes_ == 0) fail<ShapeError>("the function needs more memory than there can be");
}

Status LoadedProcedure::run(const void* const* table, void* workspace) const noexcept {
  return static_cast<Status>(call<int>(*code_[0], table, workspace));
}

}  // namespace gradfuse::detail::cpu
