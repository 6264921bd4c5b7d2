#include "codegen/llvm/writer.h"

#include <llvm/Config/llvm-config.h>

#include <array>
#include <numeric>

#include "codegen/llvm/c_library.h"
#include "platform/float_state.h"

namespace gradfuse::detail::codegen {

using loop::Scalar;
using loop::Type;
using Ref = FunctionWriter::Ref;

namespace {

bool is_vector(Ref value) { return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind; }

}  // namespace

FunctionWriter::FunctionWriter(LLVMModuleRef module, const std::string& name,
                               std::span<const Scalar> parameters, std::optional<Scalar> result,
                               const Target& target)
    : module_(module),
      context_(LLVMGetModuleContext(module)),
      builder_(LLVMCreateBuilderInContext(context_)),
      target_(target) {
  std::vector<LLVMTypeRef> types;
  for (const Scalar parameter : parameters) types.push_back(type({parameter}));
  function_ = LLVMAddFunction(module, name.c_str(), function_type(types, result));
  add_attribute(function_, "nounwind");
  LLVMPositionBuilderAtEnd(builder(), new_block());
}

void FunctionWriter::add_attribute(Ref function, std::string_view name) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(context_, kind, 0));
}

LLVMBasicBlockRef FunctionWriter::new_block() const {
  return LLVMAppendBasicBlockInContext(context_, function_, "");
}

LLVMTypeRef FunctionWriter::type(Type type) const {
  LLVMTypeRef element = nullptr;
  switch (type.scalar) {
    case Scalar::Bool: element = LLVMInt1TypeInContext(context_); break;
    case Scalar::F16: element = LLVMHalfTypeInContext(context_); break;
    case Scalar::F32: element = LLVMFloatTypeInContext(context_); break;
    case Scalar::F64: element = LLVMDoubleTypeInContext(context_); break;
    case Scalar::Pointer: element = LLVMPointerTypeInContext(context_, 0); break;
    default: element = LLVMIntTypeInContext(context_, 8U * unsigned(bytes_of(type.scalar)));
  }
  return type.lanes == 1 ? element : LLVMVectorType(element, unsigned(type.lanes));
}

LLVMTypeRef FunctionWriter::function_type(std::vector<LLVMTypeRef> parameters,
                                          std::optional<Scalar> result) const {
  return LLVMFunctionType(result ? type({*result}) : LLVMVoidTypeInContext(context_),
                          parameters.data(), unsigned(parameters.size()), 0);
}

Ref FunctionWriter::integer(int64_t value, Scalar scalar) const {
  Ref wide = LLVMConstInt(type({}), static_cast<uint64_t>(value), 0);
  return LLVMConstTruncOrBitCast(wide, type({scalar}));
}

Ref FunctionWriter::integers(std::span<const int64_t> values, Scalar scalar) const {
  std::vector<Ref> lanes;
  for (const int64_t value : values) lanes.push_back(integer(value, scalar));
  return LLVMConstVector(lanes.data(), unsigned(lanes.size()));
}

Ref FunctionWriter::lane_index(Type type) const {
  std::vector<int64_t> values(static_cast<size_t>(type.lanes));
  std::iota(values.begin(), values.end(), 0);
  return integers(values, type.scalar);
}

Ref FunctionWriter::splat(Ref scalar, int lanes) const {
  Ref none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), unsigned(lanes)));
  Ref first = LLVMBuildInsertElement(builder(), none, scalar, integer(0), "");
  return LLVMBuildShuffleVector(builder(), first, none, LLVMConstNull(type({Scalar::I32, lanes})),
                                "");
}

Ref FunctionWriter::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                              std::vector<Ref> arguments) const {
  Ref callee = LLVMGetIntrinsicDeclaration(module_, LLVMLookupIntrinsicID(name.data(), name.size()),
                                           overloads.data(), overloads.size());
  return LLVMBuildCall2(builder(), LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        unsigned(arguments.size()), "");
}

Ref FunctionWriter::masked_access(std::string_view name, LLVMTypeRef vector,
                                  std::vector<Ref> arguments, unsigned pointer,
                                  Scalar scalar) const {
  const std::vector overloads = {vector, LLVMTypeOf(arguments[pointer])};
  // The alignment is an argument before LLVM 22, and an attribute of the pointer from then on.
  if constexpr (LLVM_VERSION_MAJOR < 22) {
    arguments.insert(arguments.begin() + pointer + 1, integer(bytes_of(scalar), Scalar::I32));
    return intrinsic(name, overloads, arguments);
  }
  Ref call = intrinsic(name, overloads, arguments);
  LLVMSetInstrParamAlignment(call, pointer + 1, unsigned(bytes_of(scalar)));
  return call;
}

Ref FunctionWriter::offset(Ref pointer, Ref index, int64_t element_bytes) const {
  LLVMTypeRef element = LLVMIntTypeInContext(context_, 8U * unsigned(element_bytes));
  return LLVMBuildGEP2(builder(), element, pointer, &index, 1, "");
}

Ref FunctionWriter::mask(Ref active, int lanes) const {
  if (is_vector(active)) return active;
  if (target_.masks == Target::Masks::All) {
    // Mask registers take the bits of an integer, which leaves the vector units free.
    Ref bits =
        LLVMBuildSub(builder(), LLVMBuildShl(builder(), integer(1), active, ""), integer(1), "");
    Ref packed =
        LLVMBuildTrunc(builder(), bits, LLVMIntTypeInContext(context_, unsigned(lanes)), "");
    return LLVMBuildBitCast(builder(), packed, type({Scalar::Bool, lanes}), "");
  }
  Ref count = LLVMBuildTrunc(builder(), active, type({Scalar::I32}), "");
  return LLVMBuildICmp(builder(), LLVMIntSLT, lane_index({Scalar::I32, lanes}), splat(count, lanes),
                       "");
}

int FunctionWriter::known_lanes(Ref active) {
  // More lanes would take more than two plain moves.
  constexpr int64_t most_lanes = 6;
  if (!LLVMIsAConstantInt(active) || LLVMConstIntGetSExtValue(active) > most_lanes) return 0;
  return static_cast<int>(LLVMConstIntGetSExtValue(active));
}

bool FunctionWriter::has_masks(Type type) const {
  return target_.masks == Target::Masks::All ||
         (target_.masks == Target::Masks::Words && bytes_of(type.scalar) >= 4);
}

Ref FunctionWriter::stack_slot(LLVMTypeRef type) const {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(builder());
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
  LLVMPositionBuilder(builder(), entry, LLVMGetFirstInstruction(entry));
  Ref slot = LLVMBuildAlloca(builder(), type, "");
  LLVMPositionBuilderAtEnd(builder(), current);
  return slot;
}

Ref FunctionWriter::spill(Ref value) const {
  Ref slot = stack_slot(LLVMTypeOf(value));
  plain_store(slot, value);
  return slot;
}

Ref FunctionWriter::plain_load(Ref pointer, Type type) const {
  Ref value = LLVMBuildLoad2(builder(), this->type(type), pointer, "");
  LLVMSetAlignment(value, 1);
  return value;
}

void FunctionWriter::plain_store(Ref pointer, Ref value) const {
  LLVMSetAlignment(LLVMBuildStore(builder(), value, pointer), 1);
}

Ref FunctionWriter::branch(Ref condition, FunctionRef<Ref()> usually,
                           FunctionRef<Ref()> otherwise) const {
  std::array blocks = {new_block(), new_block()};
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(builder(), condition, blocks[0], blocks[1]);
  std::array<Ref, 2> values{};
  for (size_t i = 0; i < 2; ++i) {
    LLVMPositionBuilderAtEnd(builder(), blocks[i]);
    values[i] = i == 0 ? usually() : otherwise();
    blocks[i] = LLVMGetInsertBlock(builder());
    LLVMBuildBr(builder(), after);
  }
  LLVMPositionBuilderAtEnd(builder(), after);
  if (!values[0]) return nullptr;
  Ref merged = LLVMBuildPhi(builder(), LLVMTypeOf(values[0]), "");
  LLVMAddIncoming(merged, values.data(), blocks.data(), 2);
  return merged;
}

Ref FunctionWriter::branch_on_tail(Ref active, int lanes, FunctionRef<Ref()> whole,
                                   FunctionRef<Ref()> tail) const {
  return branch(LLVMBuildICmp(builder(), LLVMIntSGE, active, integer(lanes), ""), whole, tail);
}

void FunctionWriter::copy_lanes(Ref count, Scalar scalar, Ref from,
                                FunctionRef<Ref(Ref)> to) const {
  for_each_lane(count, [&](Ref lane) {
    plain_store(to(lane), plain_load(offset(from, lane, bytes_of(scalar)), {scalar}));
  });
}

void FunctionWriter::for_each_lane(Ref count, FunctionRef<void(Ref)> body) const {
  std::array blocks = {LLVMGetInsertBlock(builder()), new_block()};
  LLVMBuildBr(builder(), blocks[1]);
  LLVMPositionBuilderAtEnd(builder(), blocks[1]);
  Ref lane = LLVMBuildPhi(builder(), type({}), "");
  body(lane);
  std::array counts = {integer(0), LLVMBuildAdd(builder(), lane, integer(1), "")};
  LLVMAddIncoming(lane, counts.data(), blocks.data(), 2);
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(builder(), LLVMBuildICmp(builder(), LLVMIntSLT, counts[1], count, ""), blocks[1],
                  after);
  LLVMPositionBuilderAtEnd(builder(), after);
}

Ref FunctionWriter::load(Ref pointer, Type type, Ref active) const {
  LLVMTypeRef vector = this->type(type);
  Ref zeros = LLVMConstNull(vector);

  if (is_vector(pointer)) {
    Ref all = LLVMConstAllOnes(this->type({Scalar::Bool, type.lanes}));
    return masked_access("llvm.masked.gather", vector,
                         {pointer, active ? mask(active, type.lanes) : all, zeros}, 0, type.scalar);
  }
  if (!active) return plain_load(pointer, type);
  if (const int count = known_lanes(active); count > 1) {
    // Unlike a masked load, this can take its elements straight from a store that came just before.
    Ref part = plain_load(pointer, {type.scalar, count});
    std::vector<int64_t> lanes(static_cast<size_t>(type.lanes), count);
    std::iota(lanes.begin(), lanes.begin() + count, 0);
    return LLVMBuildShuffleVector(builder(), part, LLVMConstNull(LLVMTypeOf(part)),
                                  integers(lanes, Scalar::I32), "");
  }
  if (has_masks(type)) {
    return masked_access("llvm.masked.load", vector, {pointer, mask(active, type.lanes), zeros}, 0,
                         type.scalar);
  }
  const auto through_stack = [&] {
    Ref slot = stack_slot(vector);
    plain_store(slot, zeros);
    copy_lanes(active, type.scalar, pointer,
               [&](Ref lane) { return offset(slot, lane, bytes_of(type.scalar)); });
    return plain_load(slot, type);
  };
  return branch_on_tail(
      active, type.lanes, [&] { return plain_load(pointer, type); }, through_stack);
}

void FunctionWriter::store(Ref pointer, Ref value, Type type, Ref active) const {
  const auto whole = [&]() -> Ref {
    plain_store(pointer, value);
    return nullptr;
  };
  const auto tail = [&]() -> Ref {
    const int bytes = bytes_of(type.scalar);
    if (has_masks(type)) {
      masked_access("llvm.masked.store", LLVMTypeOf(value),
                    {value, pointer, mask(active, type.lanes)}, 1, type.scalar);
    } else {
      copy_lanes(active, type.scalar, spill(value),
                 [&](Ref lane) { return offset(pointer, lane, bytes); });
    }
    return nullptr;
  };

  if (is_vector(pointer)) {
    Ref addresses = spill(pointer);
    copy_lanes(active ? active : integer(type.lanes), type.scalar, spill(value), [&](Ref lane) {
      return plain_load(offset(addresses, lane, bytes_of(Scalar::Pointer)), {Scalar::Pointer});
    });
  } else if (!active || type.lanes == 1) {
    whole();
  } else if (const int count = known_lanes(active); count > 0) {
    plain_store(pointer, count == 1 ? LLVMBuildExtractElement(builder(), value, integer(0), "")
                                    : LLVMBuildShuffleVector(builder(), value, value,
                                                             lane_index({Scalar::I32, count}), ""));
  } else if (target_.masks == Target::Masks::All) {
    tail();
  } else {
    // A masked store without mask registers is many times slower than a plain one.
    branch_on_tail(active, type.lanes, whole, tail);
  }
}

Ref FunctionWriter::mask_bits(Ref mask, int lanes) const {
  LLVMTypeRef packed = LLVMIntTypeInContext(context_, unsigned(lanes));
  return LLVMBuildZExt(builder(), LLVMBuildBitCast(builder(), mask, packed, ""), type({}), "");
}

void FunctionWriter::store_first(Ref pointer, Ref value, Ref mask, int lanes) const {
  Ref bits = mask_bits(mask, lanes);
  const auto report = [&]() -> Ref {
    Ref lane = intrinsic("llvm.cttz", {type({})}, {bits, integer(1, Scalar::Bool)});
    plain_store(pointer, lanes == 1 ? value : LLVMBuildExtractElement(builder(), value, lane, ""));
    plain_store(offset(pointer, integer(1), sizeof(int64_t)), integer(1));
    return nullptr;
  };
  branch(LLVMBuildIsNull(builder(), bits, ""), []() -> Ref { return nullptr; }, report);
}

Ref FunctionWriter::library(loop::LibraryFunction function, Type type,
                            std::span<const Ref> operands) const {
  LLVMTypeRef real = this->type({Scalar::F64});
  std::vector<LLVMTypeRef> parameters(operands.size() - 2, real);
  LLVMTypeRef signature = LLVMFunctionType(real, parameters.data(), unsigned(parameters.size()), 0);
  const char* name = c_library()[static_cast<size_t>(function)].name;
  Ref callee = LLVMGetNamedFunction(module_, name);
  if (!callee) callee = LLVMAddFunction(module_, name, signature);
  // So that registers are saved around the call, and not in the loop that usually skips it.
  add_attribute(callee, "cold");

  const auto call_for_each_lane = [&] {
    const Type wide{Scalar::F64, type.lanes};
    std::vector<Ref> slots;
    for (Ref argument : operands.subspan(2))
      slots.push_back(spill(LLVMBuildFPCast(builder(), argument, this->type(wide), "")));
    for_each_lane(integer(type.lanes), [&](Ref lane) {
      std::vector<Ref> arguments;
      for (Ref slot : slots)
        arguments.push_back(plain_load(offset(slot, lane, sizeof(double)), {Scalar::F64}));
      plain_store(offset(slots[0], lane, sizeof(double)),
                  LLVMBuildCall2(builder(), signature, callee, arguments.data(),
                                 unsigned(arguments.size()), ""));
    });
    Ref results = LLVMBuildFPCast(builder(), plain_load(slots[0], wide), this->type(type), "");
    return LLVMBuildSelect(builder(), operands[1], results, operands[0], "");
  };
  return branch(
      LLVMBuildIsNull(builder(), mask_bits(operands[1], type.lanes), ""),
      [&] { return operands[0]; }, call_for_each_lane);
}

Ref FunctionWriter::usual_floats(Ref state) const {
  const auto [cleared, set] = is_x86() ? usual_on_x86 : usual_on_arm;
  Ref kept = LLVMBuildAnd(builder(), state, integer(static_cast<int64_t>(~cleared)), "");
  return LLVMBuildOr(builder(), kept, integer(static_cast<int64_t>(set)), "");
}

void FunctionWriter::change_floats(Ref from, Ref to) const {
  const auto change = [&]() -> Ref {
    if (is_x86())
      intrinsic("llvm.x86.sse.ldmxcsr", {}, {spill(to)});
    else
      intrinsic("llvm.aarch64.set.fpcr", {}, {to});
    return nullptr;
  };
  branch(
      LLVMBuildICmp(builder(), LLVMIntEQ, from, to, ""), []() -> Ref { return nullptr; }, change);
}

Ref FunctionWriter::use_usual_floats() const {
  Ref state = nullptr;
  if (is_x86()) {
    Ref slot = stack_slot(type({Scalar::I32}));
    intrinsic("llvm.x86.sse.stmxcsr", {}, {slot});
    state = LLVMBuildZExt(builder(), plain_load(slot, {Scalar::I32}), type({}), "");
  } else {
    state = intrinsic("llvm.aarch64.get.fpcr", {}, {});
  }
  change_floats(state, usual_floats(state));
  return state;
}

void FunctionWriter::restore_floats(Ref state) const { change_floats(usual_floats(state), state); }

}  // namespace gradfuse::detail::codegen
