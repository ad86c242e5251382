/* Counts the cache lines that the pool's atomic operations touch in one job of `argv[1]` threads.
 * Each task waits for all the others, so that every thread takes part, however few the cores. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void *touch(void *address, bool writes);

#undef atomic_load
#undef atomic_store
#undef atomic_exchange
#undef atomic_fetch_add
#undef atomic_compare_exchange_weak
#define TOUCHED(address, writes) ((__typeof__(address))touch(address, writes))
#define ORDER memory_order_seq_cst
#define atomic_load(at) atomic_load_explicit(TOUCHED(at, false), ORDER)
#define atomic_store(at, value) atomic_store_explicit(TOUCHED(at, true), value, ORDER)
#define atomic_exchange(at, value) atomic_exchange_explicit(TOUCHED(at, true), value, ORDER)
#define atomic_fetch_add(at, value) atomic_fetch_add_explicit(TOUCHED(at, true), value, ORDER)
#define atomic_compare_exchange_weak(at, seen, value) \
  atomic_compare_exchange_weak_explicit(TOUCHED(at, true), seen, value, ORDER, ORDER)

#include "hal/cpu/pool.c"

enum { LINES = sizeof pool / HX_CACHE_LINE, MOST_THREADS = 128, READ = 1, WRITTEN = 2 };

static _Atomic char uses[MOST_THREADS][LINES];
static _Atomic int threads_seen;
static _Thread_local int own_number = -1;
static pthread_barrier_t everyone;

static void *touch(void *address, bool writes) {
  if (own_number < 0) own_number = threads_seen++;
  uses[own_number][((char *)address - (char *)&pool) / HX_CACHE_LINE] |= writes ? WRITTEN : READ;
  return address;
}

static int64_t meet(int64_t *arguments, int64_t begin, int64_t end, int64_t threads,
                    void *scratch) {
  (void)arguments, (void)scratch;
  for (int64_t task = begin; task < end; task++) pthread_barrier_wait(&everyone);
  return threads;
}

int main(int count, char **words) {
  int threads = count > 1 ? atoi(words[1]) : MOST_THREADS;
  pthread_barrier_init(&everyone, NULL, threads);
  hx_stop stop = {0};
  hx_pool_run(&(hx_job){.function = meet, .threads = threads, .stop = &stop});

  int written_by_caller = 0, touched_by_worker = 0, writers_of_line = 0;
  int touched[MOST_THREADS] = {0};
  for (int line = 0; line < LINES; line++) {
    int writers = 0;
    for (int thread = 0; thread < threads; thread++) {
      writers += uses[thread][line] >= WRITTEN;
      touched[thread] += uses[thread][line] != 0;
      if (thread > 0 && touched[thread] > touched_by_worker) touched_by_worker = touched[thread];
    }
    written_by_caller += uses[0][line] >= WRITTEN;
    if (writers > writers_of_line) writers_of_line = writers;
  }
  printf("%d %d %d\n", written_by_caller, touched_by_worker, writers_of_line);
}
