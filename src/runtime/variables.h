#pragma once

#include <gradfuse/variable.h>

#include <unordered_map>
#include <utility>
#include <vector>

namespace gradfuse::detail {

/// A variable's value, from this thread's capture or else from its cell.
Tensor read_variable(const Variable& variable);

/// Tells the recorders that `value` was read from `variable`. Use the tensor that it returns, which
/// has the id by which they know this read.
Tensor announce_read(const Variable& variable, Tensor value);

/// Undoes this thread's eager assignments if its scope is left by an exception. It keeps the
/// promise that a compiled call which raises changes nothing, when that call runs eagerly.
class UndoLog {
 public:
  enum class Undo : uint8_t { OnException, Always };

  explicit UndoLog(Undo undo = Undo::OnException);
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog();

  static bool is_open();
  bool empty() const { return first_values_.empty(); }
  /// Notes what a variable held before an assignment, in every log that is open on this thread.
  static void note(const Variable& variable, const Tensor& before);

  /// From here until the outermost log ends, this thread locks each variable that it touches (see
  /// `hold`). A call that runs eagerly needs this, since it cannot know in advance what it will
  /// assign.
  static void start_holding();
  static void touch(const Variable& variable);

 private:
  UndoLog* outer_;
  UndoLog* outermost_;
  int exceptions_;
  Undo undo_;
  std::unordered_map<uint64_t, std::pair<Variable, Tensor>> first_values_;  // By variable id.
  bool holds_ = false;
  std::vector<Variable> held_;
};

}  // namespace gradfuse::detail
