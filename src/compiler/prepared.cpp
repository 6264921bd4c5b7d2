#include <gradfuse/prepared.h>

#include "compiler/whole_capture.h"
#include "core/tree.h"

namespace gradfuse {
namespace detail {

struct PreparedCode {
  explicit PreparedCode(const cpu::Procedure& procedure)
      : loaded(procedure), input_count(procedure.inputs.size()) {
    for (const auto* types : {&procedure.inputs, &procedure.outputs}) {
      for (const TensorType& type : *types)
        buffers.push_back({type.dtype, static_cast<size_t>(hint(type.numel()))});
    }
  }

  struct Wanted {
    DType dtype;
    size_t count;
  };

  cpu::LoadedProcedure loaded;
  size_t input_count;
  std::vector<Wanted> buffers;
};

Prepared prepare_function(const std::string& name, const tree::Flat& arguments,
                          CompiledCore::Body body) {
  require_defined(arguments.leaves, [&](size_t leaf) {
    return fmt::format("leaf {} of the arguments of {}", leaf, name);
  });
  cpu::Procedure procedure;
  for (const tree::Leaf& leaf : arguments.leaves) procedure.inputs.push_back(type_of_leaf(leaf));
  Captured captured =
      capture_whole({name, Purpose::Prepare, arguments, body}, procedure.inputs, {});
  procedure.outputs = output_types(captured.graph);
  procedure.cases.push_back(standalone_case(name, std::move(captured.graph), captured.feeds));
  return Access::make<Prepared>(std::make_shared<const PreparedCode>(procedure));
}

}  // namespace detail

Prepared::Prepared(detail::Access, std::shared_ptr<const detail::PreparedCode> code)
    : code_(std::move(code)),
      table_(code_->loaded.table()),
      workspace_(code_->loaded.workspace_bytes()) {}

Status Prepared::run(std::span<const Input> inputs, std::span<const Output> outputs) noexcept {
  if (!code_ || inputs.size() != code_->input_count ||
      inputs.size() + outputs.size() != code_->buffers.size())
    return Status::WrongSize;
  size_t position = 0;
  const auto take = [&](const auto& buffers) {
    for (const auto& buffer : buffers) {
      const auto& wanted = code_->buffers[position];
      if (buffer.dtype != wanted.dtype) return Status::WrongDType;
      if (buffer.count != wanted.count) return Status::WrongSize;
      table_[position++] = buffer.data;
    }
    return Status::Ok;
  };
  Status status = take(inputs);
  if (status == Status::Ok) status = take(outputs);
  return status == Status::Ok ? code_->loaded.run(table_.data(), workspace_.data()) : status;
}

}  // namespace gradfuse
