#pragma once

#include <gradfuse/detail/function_ref.h>
#include <gradfuse/variable.h>

#include <memory>
#include <optional>
#include <span>

#include "core/tensor_state.h"
#include "platform/mutex.h"

namespace gradfuse::detail {

struct LockOwner;

/// How long a cell is kept from other writers: for a transaction, or for as long as it is held.
enum class Claim : uint8_t { Transaction, Held, HeldAndAssigned };

/// What the copies of a `Variable` share.
struct Cell {
  uint64_t id = 0;
  TensorType type = {};
  bool trainable = false;
  /// Whether it was made to carry a tensor in a struct's gradient. It keeps that very tensor, so
  /// that the gradient can be differentiated again.
  bool holder = false;
  /// Whether it is a holder that a transform passes in place of a variable, so that an assignment
  /// would be lost.
  bool read_only = false;
  /// Whether it is the token, which no call has to claim, and whose value is the `assignment_time`.
  bool is_token = false;
  /// Whether it was made from a meta tensor. No other cell takes one.
  bool meta = false;
  /// Set in a proxy, which a capture passes in place of a variable among its arguments. That tells
  /// a use of the argument from a use of the same variable through a closure.
  std::shared_ptr<Cell> target = {};
  /// The capture during which it was made, or 0.
  uint64_t made_in = 0;

  // These are behind the lock that the functions below take.
  Tensor value = {};
  uint32_t claimed_in_generation = 0;
  const LockOwner* claimant = nullptr;
  Claim claim = Claim::Transaction;
  int64_t assigned_at = 0;
  /// Whether its claimant may be writing into `value`, so that readers have to wait.
  bool is_overwritten = false;
  /// Whether its holder keeps even eager readers waiting.
  bool is_hidden = false;
  /// Whether a reader has had to wait. The next claimant then leaves the value alone.
  mutable bool is_awaited = false;
};

inline Cell& cell_of(const Variable& variable) { return *Access::state(variable); }

Variable make_variable(const Tensor& value, const VariableOptions& options);
Variable make_holder(const Tensor& value);
/// A read-only holder.
Variable make_substitute(bool trainable, const Tensor& value);
Variable make_proxy(const Variable& target);

/// The cell behind any proxies.
Cell& real_cell(const Variable& variable);

Tensor load(const Cell& cell);

/// A clock that each assignment advances.
int64_t assignment_time();
bool is_assigned_after(const Cell& cell, int64_t time);

/// One call's access to its variables. It reads them all at one instant, and keeps other writers
/// away from those that it will assign, so that such calls run one after another.
class Transaction {
 public:
  /// Lets a signal handler run in the middle of this thread's call, before that call has written
  /// over any value. The handler may wait for a thread that forks.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Transaction* paused_;
  };

  /// Appends the values of `reads` to `values`. It raises where it would wait for ever.
  Transaction(std::span<Cell* const> reads, std::span<Cell* const> writes, Tensors& values);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  /// Whether the call may write into `value`, which it has read from a cell that it will assign.
  /// If so, others wait to read the cell, so nothing that the call runs may wait for them.
  bool take_over(Cell& cell, const Tensor& value);

  /// Swaps a value, `retained`, with that of each cell in `writes`, at one instant.
  void commit(std::span<Tensor> values);

 private:
  std::span<Cell* const> claimed_;
  /// A child must not see half an update.
  std::optional<ForkGuard> overwriting_;
};

/// Assigns to one cell, and returns what it held.
Tensor exchange(Cell& cell, Tensor value);

/// Keeps other threads from assigning the cell and, once this one has, their transactions from
/// reading it. It returns false if the thread holds it already, or would wait for ever.
bool hold(Cell& cell);
/// For a cell that this thread holds, until it lets go.
void hide(Cell& cell);
void let_go(Cell& cell);

/// If set, it runs each wait for another thread, as Python must do without its lock.
using AroundWaiting = void (*)(FunctionRef<void()> wait);
inline constinit AroundWaiting around_waiting = nullptr;

}  // namespace gradfuse::detail
