#include "hexir.h"

const char *hexir_version(void) { return HX_VERSION; }
