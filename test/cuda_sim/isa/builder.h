// Collects a kernel's operations and hands out its registers and memory.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "machine/kernel.h"

namespace sim {

// What a name in a function's body stands for.
struct Symbol {
  Space space;
  ptx::Type type;
  uint64_t location;  // A Register, or an address in the space.
  bool in_dynamic_shared = false;
};

using GlobalAddresses = std::map<std::string, uint64_t>;

class KernelBuilder {
 public:
  KernelBuilder(const ptx::Module &module, const GlobalAddresses &globals)
      : module_(module), globals_(globals) {}

  Kernel build(const ptx::Function &entry);

  Kernel &kernel() { return kernel_; }
  const ptx::Module &module() const { return module_; }
  bool in_device_function() const { return frames_.size() > 1; }

  const Symbol *find(const std::string &name);
  Register constant(uint64_t bits, bool wide);
  Register address_of(const Symbol &variable, uint64_t offset, bool wide);
  Register carry_flag();
  // Valid until the next PTX instruction.
  Register temporary();
  bool is_temporary(Register reg) const;

  // A branch holds a label's number until `build` replaces it with the label's pc.
  unsigned label(const std::string &name, unsigned line) const;
  const std::vector<ptx::Operand> &jump_table(const std::string &name, unsigned line) const;
  unsigned return_label() const { return frames_.back().return_label; }
  unsigned new_label();
  void place_label(unsigned label) { label_pcs_[label] = kernel_.ops.size(); }

  // Calls are inlined. `arguments` stand for the callee's results, then its parameters.
  void inline_body(const ptx::Function &function, const std::vector<Symbol> &arguments);

 private:
  struct NamedLabel {
    unsigned number;
    const ptx::Label *syntax;
  };
  struct Names {
    std::unordered_map<std::string, Symbol> symbols;
    std::unordered_map<std::string, NamedLabel> labels;
  };
  struct Frame {
    const ptx::Function *function;
    unsigned return_label;
    std::vector<Names> scopes;
  };

  Register new_register(bool wide);
  Symbol allocate(const ptx::Variable &variable);
  void declare(const ptx::Variable &variable);
  const Symbol *find_in_module(const std::string &name);
  const NamedLabel &find_label(const std::string &name, unsigned line) const;
  void decode_scope(const ptx::Scope &scope);

  const ptx::Module &module_;
  const GlobalAddresses &globals_;
  Kernel kernel_;
  std::vector<Frame> frames_;
  std::unordered_map<std::string, Symbol> module_symbols_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  std::vector<size_t> dynamic_shared_constants_;
  unsigned dynamic_shared_alignment_ = 1;
  unsigned local_top_ = 0;
  Register carry_flag_ = kNoRegister;
  std::vector<Register> temporaries_;
  size_t temporaries_in_use_ = 0;
  std::vector<unsigned> label_pcs_;
};

}  // namespace sim
