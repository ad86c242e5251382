#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void hx_explain(hexir_error *error, const char *format, ...) {
  if (!error) return;
  hexir_error fresh;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
  va_end(arguments);
  *error = fresh;
}

void hx_append(char *text, size_t capacity, const char *format, ...) {
  size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, capacity - used, format, arguments);
  va_end(arguments);
}
