/* Runs hexir-run again and again, refusing its first request for memory, then its second, and so
 * on until a run gets all that it asks for. Each run ends with "exit STATUS" on both streams. */
#include <stdio.h>

#include "resources.h"

int __real_main(int argc, char **argv);

int __wrap_main(int argc, char **argv) {
  do {
    requests = 0;
    doomed_request++;
    int status = __real_main(argc, argv);
    printf("exit %d\n", status);
    fprintf(stderr, "exit %d\n", status);
  } while (requests >= doomed_request && mapped_pages == 0);
  if (mapped_pages != 0) fprintf(stderr, "%ld pages are still mapped\n", (long)mapped_pages);
  return mapped_pages != 0;
}
