#include "isa/builder.h"

#include <algorithm>

#include "common/bits.h"
#include "isa/decoder.h"

namespace sim {
namespace {

using SpecialValue = decltype(SpecialRegister::value);
using Position = const ThreadPosition &;

unsigned lane_of(Position p) { return p.linear_thread % kWarpSize; }

const std::map<std::string, SpecialValue> kVectorSpecials = {
    {"%tid", [](Position p, unsigned axis) { return p.thread[axis]; }},
    {"%ntid", [](Position p, unsigned axis) { return p.block_size[axis]; }},
    {"%ctaid", [](Position p, unsigned axis) { return p.block[axis]; }},
    {"%nctaid", [](Position p, unsigned axis) { return p.grid_size[axis]; }},
};

const std::map<std::string, SpecialValue> kScalarSpecials = {
    {"WARP_SZ", [](Position, unsigned) { return kWarpSize; }},
    {"%laneid", [](Position p, unsigned) { return lane_of(p); }},
    {"%warpid", [](Position p, unsigned) { return p.linear_thread / kWarpSize; }},
    {"%lanemask_eq", [](Position p, unsigned) { return 1u << lane_of(p); }},
    {"%lanemask_lt", [](Position p, unsigned) { return ~(~0u << lane_of(p)); }},
    {"%lanemask_le", [](Position p, unsigned) { return ~(~1u << lane_of(p)); }},
    {"%lanemask_ge", [](Position p, unsigned) { return ~0u << lane_of(p); }},
    {"%lanemask_gt", [](Position p, unsigned) { return ~1u << lane_of(p); }},
};

std::optional<SpecialRegister> special_named(const std::string &name) {
  if (kScalarSpecials.count(name)) return {{0, kScalarSpecials.at(name), 0}};
  for (const auto &[vector, value] : kVectorSpecials) {
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (name == vector + '.' + "xyz"[axis]) return {{0, value, axis}};
    }
  }
  return std::nullopt;
}

// Returns the variable's offset, and moves `top` past it.
unsigned reserve(unsigned &top, const ptx::Variable &variable) {
  unsigned offset = align_up(top, variable.alignment);
  top = offset + variable.bytes();
  return offset;
}

}  // namespace

Kernel KernelBuilder::build(const ptx::Function &entry) {
  kernel_.name = entry.name;
  kernel_.max_threads = entry.max_threads;
  kernel_.required_threads = entry.required_threads;
  std::vector<Symbol> arguments;
  for (const ptx::Variable &parameter : entry.parameters) {
    unsigned offset = reserve(kernel_.parameter_bytes, parameter);
    kernel_.parameters.push_back({offset, unsigned(parameter.bytes())});
    arguments.push_back({Space::kParameter, parameter.type, offset});
  }
  inline_body(entry, arguments);
  kernel_.ops.emplace_back().flow = Flow::kExit;

  for (Op &op : kernel_.ops) {
    if (op.flow == Flow::kBranch) op.immediate = label_pcs_[op.immediate];
  }
  kernel_.local_bytes = align_up(kernel_.local_bytes, 16);
  kernel_.dynamic_shared_offset = align_up(kernel_.static_shared_bytes, dynamic_shared_alignment_);
  for (size_t index : dynamic_shared_constants_) {
    kernel_.constants[index].bits += kernel_.dynamic_shared_offset;
  }
  require(kernel_.parameter_bytes <= kMaxParameterBytes, kInvalidPtx, "its parameters take ",
          kernel_.parameter_bytes, " bytes, over the limit of ", kMaxParameterBytes);
  require(kernel_.static_shared_bytes <= kDefaultSharedBytes, kInvalidPtx, "it declares ",
          kernel_.static_shared_bytes, " bytes of shared memory, over the limit of ",
          kDefaultSharedBytes);
  return std::move(kernel_);
}

void KernelBuilder::inline_body(const ptx::Function &function,
                                const std::vector<Symbol> &arguments) {
  for (const Frame &caller : frames_) {
    require(caller.function != &function, kInvalidPtx, function.name, " is recursive");
  }
  Names formals;
  auto argument = arguments.begin();
  for (const ptx::Variable &result : function.results) formals.symbols[result.name] = *argument++;
  for (const ptx::Variable &input : function.parameters) formals.symbols[input.name] = *argument++;
  frames_.push_back({&function, new_label(), {formals}});
  decode_scope(*function.body);
  place_label(return_label());
  frames_.pop_back();
}

void KernelBuilder::decode_scope(const ptx::Scope &scope) {
  unsigned outer_local_top = local_top_;
  Names &names = frames_.back().scopes.emplace_back();
  for (const ptx::Statement &statement : scope.statements) {
    if (auto *named = std::get_if<ptx::Label>(&statement.content)) {
      names.labels[named->name] = {new_label(), named};
    }
  }
  for (const auto &[content] : scope.statements) {
    if (auto *instruction = std::get_if<ptx::Instruction>(&content)) {
      temporaries_in_use_ = 0;
      Decoder(*this, *instruction).decode();
    } else if (auto *variable = std::get_if<ptx::Variable>(&content)) {
      declare(*variable);
    } else if (auto *named = std::get_if<ptx::Label>(&content)) {
      place_label(label(named->name, 0));
    } else {
      decode_scope(std::get<ptx::Scope>(content));
    }
  }
  frames_.back().scopes.pop_back();
  local_top_ = outer_local_top;
}

void KernelBuilder::declare(const ptx::Variable &variable) {
  auto &symbols = frames_.back().scopes.back().symbols;
  if (!variable.register_count) symbols[variable.name] = allocate(variable);
  for (unsigned number = 0; number < variable.register_count; ++number) {
    symbols[variable.name + std::to_string(number)] = allocate(variable);
  }
}

Symbol KernelBuilder::allocate(const ptx::Variable &variable) {
  switch (variable.space) {
    case Space::kRegister:
      return {Space::kRegister, variable.type, new_register(variable.type.bits == 64)};
    case Space::kShared:
      if (variable.elements) {
        return {Space::kShared, variable.type, reserve(kernel_.static_shared_bytes, variable)};
      }
      dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
      return {Space::kShared, variable.type, 0, true};
    case Space::kLocal:
    case Space::kParameter: {  // The arguments of a call live in local memory.
      unsigned offset = reserve(local_top_, variable);
      kernel_.local_bytes = std::max(kernel_.local_bytes, local_top_);
      return {Space::kLocal, variable.type, offset};
    }
    default:
      if (!globals_.count(variable.name)) ptx::reject(variable.line, "misplaced ", variable.name);
      return {variable.space, variable.type, globals_.at(variable.name)};
  }
}

const Symbol *KernelBuilder::find(const std::string &name) {
  const std::vector<Names> &scopes = frames_.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    auto found = scope->symbols.find(name);
    if (found != scope->symbols.end()) return &found->second;
  }
  return find_in_module(name);
}

// A kernel pays only for the shared variables and special registers that it uses.
const Symbol *KernelBuilder::find_in_module(const std::string &name) {
  if (module_symbols_.count(name)) return &module_symbols_.at(name);
  if (std::optional<SpecialRegister> special = special_named(name)) {
    special->where = new_register(false);
    kernel_.special_registers.push_back(*special);
    return &(module_symbols_[name] = {Space::kRegister, ptx::kB32, special->where});
  }
  for (const ptx::Variable &variable : module_.variables) {
    if (variable.name == name) return &(module_symbols_[name] = allocate(variable));
  }
  return nullptr;
}

Register KernelBuilder::new_register(bool wide) {
  Register reg = kernel_.register_bytes;
  kernel_.register_bytes += kWarpSize * (wide ? 8 : 4);
  return reg;
}

Register KernelBuilder::constant(uint64_t bits, bool wide) {
  auto [entry, is_new] = constants_.try_emplace({bits, wide});
  if (is_new) {
    entry->second = new_register(wide);
    kernel_.constants.push_back({entry->second, bits, wide});
  }
  return entry->second;
}

Register KernelBuilder::address_of(const Symbol &variable, uint64_t offset, bool wide) {
  if (!variable.in_dynamic_shared) return constant(variable.location + offset, wide);
  // Dynamic shared memory follows the static, whose size is known only at the end.
  dynamic_shared_constants_.push_back(kernel_.constants.size());
  kernel_.constants.push_back({new_register(wide), offset, wide});
  return kernel_.constants.back().where;
}

Register KernelBuilder::carry_flag() {
  if (carry_flag_ == kNoRegister) carry_flag_ = new_register(false);
  return carry_flag_;
}

Register KernelBuilder::temporary() {
  if (temporaries_in_use_ == temporaries_.size()) temporaries_.push_back(new_register(true));
  return temporaries_[temporaries_in_use_++];
}

bool KernelBuilder::is_temporary(Register reg) const {
  return std::count(temporaries_.begin(), temporaries_.end(), reg);
}

unsigned KernelBuilder::new_label() {
  label_pcs_.push_back(0);
  return label_pcs_.size() - 1;
}

const KernelBuilder::NamedLabel &KernelBuilder::find_label(const std::string &name,
                                                           unsigned line) const {
  const std::vector<Names> &scopes = frames_.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (scope->labels.count(name)) return scope->labels.at(name);
  }
  ptx::reject(line, "unknown label ", name);
}

unsigned KernelBuilder::label(const std::string &name, unsigned line) const {
  return find_label(name, line).number;
}

const std::vector<ptx::Operand> &KernelBuilder::jump_table(const std::string &name,
                                                           unsigned line) const {
  return find_label(name, line).syntax->branch_targets;
}

}  // namespace sim
