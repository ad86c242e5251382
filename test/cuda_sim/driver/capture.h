// What a stream capture forbids. Each check that fails also invalidates the capture.
#pragma once

#include "driver/objects.h"

namespace sim {

// For work on a stream or a wait for it, and for a wait for a whole context.
void require_no_capture(const Stream &stream);
void require_no_capture(const Device &device);
// For calls that allocate, free or wait. The modes of the thread and of the captures decide.
void require_unsafe_calls_allowed();

}  // namespace sim
