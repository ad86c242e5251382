// The steps that floating-point rules are made of. 16-bit floats are widened to doubles, which
// have enough bits that rounding twice does not show.
#pragma once

#include <functional>

#include "isa/decoder.h"

namespace sim {

// The float or double that a value is computed as. `part` picks a half of a packed value.
Register to_working_type(Decoder &d, Register value, Type type, unsigned part = 0);
// Gives one half of a packed type.
Register from_working_type(Decoder &d, Register value, Type type);
Register pack_halves(Decoder &d, Register low, Register high);
Register pack_singles(Decoder &d, Register low, Register high);

// These take and give working values.
Register flush_subnormal(Decoder &d, Register value, Type type);
Register clamp_to_unit(Decoder &d, Register value, Type type);
Register clamp_negative(Decoder &d, Register value, Type type);

// Takes .rn, .rz, .rm or .rp, as a mode of <cfenv>.
int take_rounding(Decoder &d);
Register with_rounding(Decoder &d, int mode, const std::function<Register()> &steps);

}  // namespace sim
