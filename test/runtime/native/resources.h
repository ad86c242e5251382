/* With --wrap, counts what the runtime asks of the system, and refuses one request. */
#ifndef HX_TEST_RESOURCES_H
#define HX_TEST_RESOURCES_H

#include <stdatomic.h>

extern atomic_long requests, doomed_request;
extern atomic_long mapped_pages; /* LeakSanitizer does not see these. */

#endif
