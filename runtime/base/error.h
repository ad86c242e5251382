/* Errors: a status for the program, a message for the person. */
#ifndef HX_BASE_ERROR_H
#define HX_BASE_ERROR_H

#include "hexir.h"

/* Returns early on a failure, so use it only where nothing needs freeing. */
#define HX_TRY(call)                         \
  do {                                       \
    hexir_status status_ = (call);           \
    if (status_ != HEXIR_OK) return status_; \
  } while (0)

/* Writes the message, unless `error` is NULL, and gives `status`. The message may quote the old. */
#define hx_fail(error, status, ...) (hx_explain((error), __VA_ARGS__), (status))
#define hx_out_of_memory(error) hx_fail((error), HEXIR_OUT_OF_MEMORY, "out of memory")

/* First in a public function: from here on `error` is never NULL. */
#define HX_ENSURE_ERROR(error) \
  hexir_error unread_error_;   \
  if (!(error)) (error) = &unread_error_

void hx_explain(hexir_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends to the string in a buffer of `capacity` bytes, dropping what does not fit. */
void hx_append(char *text, size_t capacity, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
