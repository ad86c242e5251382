/* A job's tasks are cut into chunks, and each thread gets a contiguous share of them, so that it
 * meets the same data from one kernel to the next. It takes its share from the front, then steals
 * from the back of the others'. The caller is thread 0, and never waits for a worker that has not
 * started: the share of a sleeping or descheduled one is stolen. */
#include "hal/cpu/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

enum {
  CHUNKS_PER_THREAD = 32,
  SPINS_BEFORE_YIELD = 256,
  NANOSECONDS_BEFORE_SLEEP = 500 * 1000,
};

/* The caller moves a worker to OFFERED, and back to IDLE if the offer was not taken in time. */
enum { IDLE, SLEEPING, OFFERED, WORKING };

typedef struct {
  uint32_t first, end;
} share;

typedef struct {
  alignas(HX_CACHE_LINE) _Atomic uint32_t state;
  alignas(HX_CACHE_LINE) _Atomic uint64_t chunks; /* A packed share. */
  pthread_t thread;
} worker;

static struct {
  alignas(HX_CACHE_LINE) atomic_bool is_taken;
  uint32_t started; /* Workers, which are numbered from 1. */
  uint32_t cores;   /* How many they may run on. */
  alignas(HX_CACHE_LINE) hx_job job;
  int64_t tasks, tasks_per_chunk;
  uint32_t team;       /* The threads on this job. */
  uint64_t float_mode; /* The caller's, so that results do not depend on the thread. */
  worker workers[HX_MAX_THREADS];
} pool;

#if defined(__x86_64__)
static void relax(void) { __builtin_ia32_pause(); }
static uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#else
static void relax(void) { __asm__ volatile("isb"); }
static uint64_t float_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

static uint64_t pack(share chunks) { return (uint64_t)chunks.end << 32 | chunks.first; }

static bool take_chunk(worker *owner, bool from_front, int64_t *chunk) {
  uint64_t seen = atomic_load_explicit(&owner->chunks, memory_order_relaxed);
  for (;;) {
    share left = {(uint32_t)seen, (uint32_t)(seen >> 32)};
    if (left.first == left.end) return false;
    *chunk = from_front ? left.first++ : --left.end;
    if (atomic_compare_exchange_weak(&owner->chunks, &seen, pack(left))) return true;
  }
}

static int64_t tasks_per_chunk(int64_t tasks, uint32_t team) {
  return (tasks - 1) / ((int64_t)team * CHUNKS_PER_THREAD) + 1;
}

static void work(uint32_t thread) {
  const hx_job *job = &pool.job;
  for (uint32_t step = 0; step < pool.team; step++) {
    worker *owner = &pool.workers[(thread + step) % pool.team];
    for (int64_t chunk = 0; take_chunk(owner, step == 0, &chunk);) {
      int64_t begin = chunk * pool.tasks_per_chunk;
      int64_t end = begin + pool.tasks_per_chunk;
      job->function(job->arguments, begin, end < pool.tasks ? end : pool.tasks, job->threads,
                    job->scratch + thread * job->scratch_stride);
      if (thread == 0 ? hx_stop_check(job->stop) : job->stop->is_requested) return;
    }
  }
}

static bool change_state(worker *self, uint32_t from, uint32_t to) {
  return atomic_compare_exchange_strong(&self->state, &from, to);
}

/* Spins for a few microseconds at most. True if the state is no longer `state`. */
static bool spin_while(worker *self, uint32_t state) {
  for (int spin = 0; spin < SPINS_BEFORE_YIELD; spin++) {
    if (atomic_load(&self->state) != state) return true;
    relax();
  }
  return false;
}

static void await_offer(worker *self) {
  if (spin_while(self, IDLE)) return;
  int64_t deadline = hx_nanoseconds() + NANOSECONDS_BEFORE_SLEEP;
  while (hx_nanoseconds() < deadline) {
    sched_yield(); /* The thread that we wait for may want this core. */
    if (spin_while(self, IDLE)) return;
  }
  if (!change_state(self, IDLE, SLEEPING)) return;
  while (atomic_load(&self->state) == SLEEPING)
    syscall(SYS_futex, &self->state, FUTEX_WAIT_PRIVATE, SLEEPING, NULL, NULL, 0);
}

static void *serve(void *argument) {
  worker *self = argument;
  for (;;) {
    await_offer(self);
    if (!change_state(self, OFFERED, WORKING)) continue;
    set_float_mode(pool.float_mode);
    work((uint32_t)(self - pool.workers));
    atomic_store(&self->state, IDLE);
  }
  return NULL;
}

static void forget_workers(void) {
  pool.started = 0;
  atomic_store(&pool.is_taken, false);
}

/* A forked child has none of its parent's threads. */
__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

static bool start_worker(worker *self) {
  atomic_store(&self->state, IDLE);
  sigset_t all; /* Signals are for the application's own threads. */
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool is_running = pthread_create(&self->thread, NULL, serve, self) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!is_running) return false;
  pthread_setname_np(self->thread, "hexir");
  pthread_detach(self->thread);
  return true;
}

/* A new thread inherits the affinity of its creator, which may be pinned to one core. */
static void spread_workers(void) {
  cpu_set_t cores = hx_process_cores(pool.started + 1);
  pool.cores = (uint32_t)CPU_COUNT(&cores);
  for (uint32_t i = 1; i <= pool.started; i++)
    pthread_setaffinity_np(pool.workers[i].thread, sizeof cores, &cores);
}

/* True if the process was pinned to fewer cores when the workers were placed. */
static bool caller_has_more_cores(void) {
  cpu_set_t own;
  return sched_getaffinity(0, sizeof own, &own) == 0 && (uint32_t)CPU_COUNT(&own) > pool.cores;
}

static void distribute(const hx_job *job, int64_t tasks) {
  uint32_t team = tasks < job->threads ? (uint32_t)tasks : job->threads;
  uint32_t started = pool.started;
  while (pool.started + 1 < team && start_worker(&pool.workers[pool.started + 1])) pool.started++;
  if (team > pool.started + 1) team = pool.started + 1;
  if (pool.started > started || (team > pool.cores && caller_has_more_cores())) spread_workers();

  pool.job = *job;
  pool.team = team;
  pool.float_mode = float_mode();
  pool.tasks = tasks;
  pool.tasks_per_chunk = tasks_per_chunk(tasks, team);
  uint32_t chunks = (uint32_t)((tasks - 1) / pool.tasks_per_chunk + 1);
  for (uint32_t i = 0; i < team; i++) {
    share own = {chunks * i / team, chunks * (i + 1) / team};
    atomic_store_explicit(&pool.workers[i].chunks, pack(own), memory_order_relaxed);
  }
  for (uint32_t i = 1; i < team; i++)
    if (atomic_exchange(&pool.workers[i].state, OFFERED) == SLEEPING)
      syscall(SYS_futex, &pool.workers[i].state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void await_workers(void) {
  for (uint32_t i = 1; i < pool.team; i++) {
    if (change_state(&pool.workers[i], OFFERED, IDLE)) continue;
    while (!spin_while(&pool.workers[i], WORKING)) sched_yield();
  }
}

/* Still in chunks, so that a long kernel can be stopped. */
static void work_alone(const hx_job *job, int64_t tasks) {
  int64_t step = tasks_per_chunk(tasks, 1);
  for (int64_t begin = 0; begin < tasks; begin += step) {
    int64_t end = begin + step;
    job->function(job->arguments, begin, end < tasks ? end : tasks, job->threads, job->scratch);
    if (hx_stop_check(job->stop)) return;
  }
}

void hx_pool_run(const hx_job *job) {
  int64_t tasks = job->function(job->arguments, 0, 0, job->threads, job->scratch);
  if (tasks <= 0) return;
  if (tasks == 1 || job->threads == 1 || atomic_exchange(&pool.is_taken, true)) {
    work_alone(job, tasks);
    return;
  }
  distribute(job, tasks);
  work(0);
  await_workers();
  atomic_store(&pool.is_taken, false);
}
