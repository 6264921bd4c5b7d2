#include "ops/catalog/operation.h"

#include "core/number.h"
#include "ops/catalog/catalog.h"
#include "ops/operands.h"
#include "runtime/capture/memo.h"
#include "runtime/dispatch/operation.h"
#include "runtime/phase.h"

namespace gradfuse::detail {

void TraceWriter::add(const Operand& operand) {
  const std::optional<Number> number = number_in(operand);
  if (!number) {
    const Tensor* tensor = tensor_in(operand);
    add(tensor && is_complex_number(*tensor) ? *tensor : operand.tensor());
    return;
  }
  // A plain number is stored as a tensor whose dtype holds it exactly. It is flagged so that a
  // replay turns it back into a number, since numbers and tensors promote differently.
  const Tensor held = make_constant(
      {std::holds_alternative<double>(*number) ? float64 : default_dtype(*number)}, *number);
  Access::state(held)->source.number = true;
  add(held);
}

void TraceWriter::add(const Operand* const& operand) {
  if (operand)
    add(*operand);
  else
    add(Tensor());
}

void TraceWriter::add(const std::vector<Tensor>& tensors) {
  trace_.inputs.insert(trace_.inputs.end(), tensors.begin(), tensors.end());
}

void TraceWriter::add(const RunningStatistic& statistic) {
  add(std::visit([](const auto& held) -> Tensor { return held; }, statistic));
}

void TraceWriter::set_flag(std::string_view name, std::optional<bool> flag) {
  if (name == "training") flag = is_training(flag);
  if (flag) set(name, *flag);
}

void TraceWriter::add(const std::vector<Index>& indices) {
  std::string pattern;
  Shape numbers;
  const auto add_number = [&](const std::optional<Dim>& number, std::string_view after) {
    if (number) numbers.push_back(*number);
    pattern += fmt::format("{}{}", number ? "#" : "", after);
  };
  for (const Index& index : indices) {
    if (!pattern.empty()) pattern += ", ";
    if (const auto* position = std::get_if<Dim>(&index)) {
      add_number(*position, "");
    } else if (const auto* slice = std::get_if<Slice>(&index)) {
      add_number(slice->start, ":");
      add_number(slice->stop, ":");
      add_number(slice->step, "");
    } else if (const auto* tensor = std::get_if<Tensor>(&index)) {
      add(*tensor);
      pattern += "tensor";
    } else {
      pattern += std::holds_alternative<Ellipsis>(index) ? "..." : "None";
    }
  }
  set("pattern", pattern);
  set("numbers", numbers);
}

std::string_view TraceWriter::name_or_next(std::string_view name) {
  return name.empty() ? catalog_row(trace_.name).parameters.at(parameter_++).name : name;
}

void TraceWriter::set(std::string_view name, OpAttribute value) {
  trace_.attributes.emplace(name_or_next(name), std::move(value));
}

void TraceWriter::set_option(std::string_view name, const StoredOperand& option) {
  const std::optional<double> number = plain_value(option);
  set(name, number ? OpAttribute(*number) : std::string(tensor_attribute));
  if (!number) add(option.operand());
}

void run_operation(const char* name, ArgumentList arguments,
                   FunctionRef<std::span<const Tensor>()> body) {
  const Location where = arguments.begin()->where();
  const bool is_users_call = !thread_state.is_in_library;
  const OpScope op(name, where.line() == 0 ? thread_state.foreign_place : where);
  const auto describe = [&](OpTrace& trace) {
    trace.name = name;

    TraceWriter writer(trace);
    if (get_default_dtype() != float32) writer.write(default_dtype_attribute, get_default_dtype());
    for (const Argument& argument : arguments) argument.write(writer);
    while (!trace.inputs.empty() && !trace.inputs.back().defined()) trace.inputs.pop_back();
  };
  if (!may_use_gpus()) return Operation::run(describe, Operation::Steps::ForSinks, body);

  DeviceFinder finder;
  for (const Argument& argument : arguments) argument.write(finder);
  const Device device = finder.decide(is_users_call);
  Operation::run(describe, Operation::Steps::ForSinks, [&] {
    const DeviceScope scope(device);
    const std::span<const Tensor> results = body();
    finder.settle(results, device);
    return results;
  });
}

Tensor operation(const char* name, ArgumentList arguments, FunctionRef<Tensor()> body) {
  const auto run = [&] {
    Tensor result;
    run_operation(name, arguments, [&] { return std::span<const Tensor>(&(result = body()), 1); });
    return result;
  };
  Capture* capture = current_capture();
  if (!capture || !capture->takes_memos()) return run();

  MemoKey key;
  key.add_name(name);
  key.add(static_cast<int64_t>(thread_state.default_dtype));
  KeyWriter writer(*capture, key);
  for (const Argument& argument : arguments) argument.write(writer);
  if (const Memo* memo = capture->repeat_memo(key)) return capture->tracer_for(memo->results[0]);
  return std::move(capture->run_memo(key, [&] { return Tensors{run()}; })[0]);
}

}  // namespace gradfuse::detail
