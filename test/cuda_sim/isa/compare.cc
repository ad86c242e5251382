// Comparisons and selection.
#include <cmath>

#include "common/bits.h"
#include "isa/float_steps.h"

namespace sim {
namespace {

// A comparison is the set of outcomes for which it holds, and a test the set of classes.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Class : uint32_t { kNan = 1, kInfinite = 2, kSubnormal = 4, kNormal = 8 };
using NamedSets = std::initializer_list<std::pair<const char *, uint32_t>>;

constexpr NamedSets kComparisons = {
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kUnordered | kEqual},
    {"neu", kUnordered | kLess | kGreater},
    {"ltu", kUnordered | kLess},
    {"leu", kUnordered | kLess | kEqual},
    {"gtu", kUnordered | kGreater},
    {"geu", kUnordered | kGreater | kEqual},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
};

constexpr NamedSets kTests = {
    {"finite", kNormal | kSubnormal},
    {"infinite", kInfinite},
    {"number", ~kNan},
    {"notanumber", kNan},
    {"normal", kNormal},
    {"subnormal", kSubnormal},
};

// Truth tables, indexed by 2 * comparison + other operand.
constexpr NamedSets kConnectives = {{"and", 0b1000}, {"or", 0b1110}, {"xor", 0b0110}};

std::optional<uint32_t> take_set(Decoder &d, NamedSets sets) {
  for (auto [name, set] : sets) {
    if (d.take(name)) return set;
  }
  return std::nullopt;
}

template <class T>
uint32_t compare(T a, T b, uint32_t outcomes) {
  uint32_t outcome = (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
  return (outcomes & (outcome ? outcome : kUnordered)) != 0;
}

template <class T>
bool test(T value, uint32_t classes) {
  if (std::isnan(value)) return classes & kNan;
  if (std::isinf(value)) return classes & kInfinite;
  return classes & (std::fpclassify(value) == FP_SUBNORMAL ? kSubnormal : kNormal);
}

uint32_t connect(uint32_t a, uint32_t b, uint32_t table) { return table >> ((2 * a + b) & 3) & 1; }

template <class T>
T select(T if_true, T if_false, uint32_t predicate) {
  return predicate ? if_true : if_false;
}

// The two predicates of setp: one for each half of a packed type, else a result and its opposite.
class Comparison {
 public:
  Comparison(Decoder &d, Type type) : d_(d), type_(type), flushes_(d.take("ftz")) {
    std::optional<uint32_t> outcomes = take_set(d, kComparisons);
    if (!outcomes) d.reject("the comparison is missing");
    if (type.kind == Type::kBrainFloat) d.require_target(90, 78);
    outcomes_ = *outcomes;
    connective_ = take_set(d, kConnectives);
  }

  Register predicate(unsigned which) {
    unsigned part = type_.packed ? which : 0;
    uint32_t outcomes = which && !type_.packed ? ~outcomes_ : outcomes_;
    Handler handler = type_.is_float() ? SIM_HANDLER(by_float_type, type_, compare)
                                       : SIM_HANDLER(by_integer_type, type_, compare);
    Register holds = d_.compute(handler, {input(1, part), input(2, part), d_.constant(outcomes)});
    if (!connective_) return holds;
    return d_.compute(lanewise<connect>, {holds, d_.source(3, kPred), d_.constant(*connective_)});
  }

 private:
  Register input(size_t index, unsigned part) {
    Register value = to_working_type(d_, d_.source(index, type_), type_, part);
    return flushes_ ? flush_subnormal(d_, value, type_) : value;
  }

  Decoder &d_;
  Type type_;
  bool flushes_;
  uint32_t outcomes_;
  std::optional<uint32_t> connective_;
};

void decode_setp(Decoder &d) {
  Comparison comparison(d, d.take_type());
  Register first = comparison.predicate(0);
  if (d.operand(0).kind != Operand::kPair) return d.assign_result(kPred, first);
  d.assign(d.operand(0).elements[1], kPred, comparison.predicate(1));
  d.assign(d.operand(0).elements[0], kPred, first);
}

uint32_t bits_of_truth(Type type) {
  if (type.is_integer()) return ~0u;
  if (!type.is_half()) return bit_cast<uint32_t>(1.0f);
  return type.kind == Type::kFloat ? 0x3c00 : 0x3f80;
}

void decode_set(Decoder &d) {
  Type to = d.take_type();
  Type from = d.take_type();
  Comparison comparison(d, from);
  auto value_of_part = [&](unsigned part) {
    return d.compute(lanewise<select<uint32_t>>,
                     {d.constant(bits_of_truth(to)), d.constant(0), comparison.predicate(part)});
  };
  Register low = value_of_part(0);
  d.assign_result(to, from.packed ? pack_halves(d, low, value_of_part(1)) : low);
}

void decode_selp(Decoder &d) {
  Type type = d.take_type();
  d.assign_result(type, d.compute(SIM_HANDLER(by_width, type, select),
                                  {d.source(1, type), d.source(2, type), d.source(3, kPred)}));
}

void decode_testp(Decoder &d) {
  Type type = d.take_type();
  std::optional<uint32_t> classes = take_set(d, kTests);
  if (!classes) d.reject("the test is missing");
  d.assign_result(kPred, d.compute(SIM_HANDLER(by_float_type, type, test),
                                   {d.source(1, type), d.constant(*classes)}));
}

}  // namespace

Rules compare_rules() {
  return {
      {"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}, {"testp", decode_testp}};
}

}  // namespace sim
