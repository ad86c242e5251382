/* A job's tasks are cut into chunks, and each thread gets a contiguous share of them, so that it
 * meets the same data from one kernel to the next. It takes its share from the front, then steals
 * from the back of a few others. The caller is thread 0. It waits for chunks and not for workers,
 * and steals the share of one that sleeps or is descheduled.
 *
 * The caller writes the same few cache lines for any number of threads. It announces a job in one,
 * which all workers watch. Whoever first comes to a share fills it. Sleepers are woken along a
 * tree, and finished chunks are counted in groups. */
#include "hal/cpu/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

enum {
  CHUNKS_PER_SHARE = 32,
  SHARES_PER_GROUP = 16,
  WAKES_PER_THREAD = 4,
  SPINS_BEFORE_YIELD = 256,
  NANOSECONDS_BEFORE_SLEEP = 500 * 1000,
};

/* These two are one word each, so that a late worker sees either all of one or nothing. */
typedef struct {
  uint64_t serial : 47;
  uint64_t team : 11;  /* The threads on this job. */
  uint64_t chunks : 6; /* In each share. */
} announcement;

typedef struct {
  uint64_t serial : 52; /* If it is an earlier job's, nobody has come to the share yet. */
  uint64_t first : 6;
  uint64_t end : 6;
} share;

typedef struct {
  alignas(HX_CACHE_LINE) _Atomic share left;
  alignas(HX_CACHE_LINE) _Atomic uint32_t is_asleep;
  pthread_t thread;
} worker;

/* Counts its shares' finished chunks. The first group also counts each other that is done. */
typedef struct {
  alignas(HX_CACHE_LINE) _Atomic uint32_t finished;
} group;

static struct {
  alignas(HX_CACHE_LINE) atomic_bool is_taken;
  uint32_t started; /* Workers, which are numbered from 1. */
  uint32_t cores;   /* How many they may run on. */
  alignas(HX_CACHE_LINE) _Atomic announcement latest;
  /* Only a thread that holds an unfinished chunk may read the job and its mode. */
  hx_job job;
  int64_t tasks;
  alignas(HX_CACHE_LINE) uint64_t float_mode; /* The caller's, so that all threads round alike. */
  group groups[HX_MAX_THREADS / SHARES_PER_GROUP];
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

static bool is_latest(announcement job) {
  announcement latest = atomic_load(&pool.latest);
  return latest.serial == job.serial;
}

static bool take_chunk(announcement job, uint32_t owner, bool from_front, uint32_t *chunk) {
  _Atomic share *place = &pool.workers[owner].left;
  share seen = atomic_load(place);
  for (;;) {
    share left = seen.serial < job.serial ? (share){job.serial, 0, job.chunks} : seen;
    if (left.serial > job.serial || left.first == left.end) return false;
    *chunk = owner * job.chunks + (from_front ? left.first++ : --left.end);
    if (atomic_compare_exchange_weak(place, &seen, left)) return true;
  }
}

/* `tasks * chunk / chunks`, without overflow. */
static int64_t first_task(int64_t tasks, int64_t chunk, int64_t chunks) {
  return tasks / chunks * chunk + tasks % chunks * chunk / chunks;
}

/* A job that is stopped still has all its chunks taken and counted, but none of them runs. */
static void run_chunk(const hx_job *job, uint32_t thread, int64_t tasks, int64_t chunk,
                      int64_t chunks) {
  int64_t begin = first_task(tasks, chunk, chunks);
  int64_t end = first_task(tasks, chunk + 1, chunks);
  if (begin == end || job->stop->is_requested) return;
  job->function(job->arguments, begin, end, job->threads,
                job->scratch + thread * job->scratch_stride);
  if (thread == 0) hx_stop_check(job->stop);
}

/* What a group's count comes to. */
static uint32_t expected(announcement job, uint32_t number) {
  uint32_t shares = job.team - number * SHARES_PER_GROUP;
  uint32_t other_groups = number == 0 ? (job.team - 1U) / SHARES_PER_GROUP : 0;
  return (shares < SHARES_PER_GROUP ? shares : SHARES_PER_GROUP) * job.chunks + other_groups;
}

static void count_finished(announcement job, uint32_t number, uint32_t chunks) {
  _Atomic uint32_t *finished = &pool.groups[number].finished;
  if (atomic_fetch_add(finished, chunks) + chunks != expected(job, number) || number == 0) return;
  atomic_store_explicit(finished, 0, memory_order_relaxed);
  atomic_fetch_add(&pool.groups[0].finished, 1);
}

/* Runs what is left of a share. False if that was nothing. */
static bool empty_share(announcement job, uint32_t thread, uint32_t owner) {
  uint32_t chunks = job.team * job.chunks;
  uint32_t taken = 0;
  for (uint32_t chunk = 0; take_chunk(job, owner, owner == thread, &chunk); taken++) {
    if (thread != 0 && taken == 0) set_float_mode(pool.float_mode);
    run_chunk(&pool.job, thread, pool.tasks, chunk, chunks);
  }
  if (taken > 0) count_finished(job, owner / SHARES_PER_GROUP, taken);
  return taken > 0;
}

static void wake_children(announcement job, uint32_t thread) {
  uint32_t first = thread * WAKES_PER_THREAD + 1;
  for (uint32_t child = first; child < first + WAKES_PER_THREAD && child < job.team; child++) {
    _Atomic uint32_t *is_asleep = &pool.workers[child].is_asleep;
    if (atomic_load(is_asleep) && atomic_exchange(is_asleep, 0))
      syscall(SYS_futex, is_asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  }
}

static void sleep_unless_announced(worker *self, announcement last) {
  atomic_store(&self->is_asleep, 1);
  if (!is_latest(last)) atomic_store(&self->is_asleep, 0);
  while (atomic_load(&self->is_asleep))
    syscall(SYS_futex, &self->is_asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
}

/* The next job after `last` that has a share for this thread. */
static announcement await_job(uint32_t thread, announcement last) {
  for (int64_t deadline = 0;;) {
    for (int spin = 0; spin < SPINS_BEFORE_YIELD; spin++) {
      announcement job = atomic_load(&pool.latest);
      if (job.serial != last.serial && thread < job.team) return job;
      last = job;
      relax();
    }
    int64_t now = hx_nanoseconds();
    if (deadline == 0) deadline = now + NANOSECONDS_BEFORE_SLEEP;
    if (now < deadline) {
      sched_yield(); /* The thread that we wait for may want this core. */
    } else {
      sleep_unless_announced(&pool.workers[thread], last);
      deadline = 0;
    }
  }
}

static void *serve(void *argument) {
  uint32_t thread = (uint32_t)((worker *)argument - pool.workers);
  for (announcement job = {0};;) {
    job = await_job(thread, job);
    wake_children(job, thread);
    empty_share(job, thread, thread);
    /* Next door after a share that had work, and twice as far after one that had none. */
    for (uint32_t distance = 1; distance < job.team;)
      distance += empty_share(job, thread, (thread + distance) % job.team) ? 1 : distance;
  }
  return NULL;
}

static void forget_workers(void) {
  memset(&pool, 0, (size_t)((char *)&pool.workers[pool.started + 1] - (char *)&pool));
}

/* A forked child has none of its parent's threads. */
__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

static bool start_worker(worker *self) {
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

/* Starts the workers that a team lacks, and gives its size, which is less if some cannot start. */
static uint32_t gather_team(uint32_t team) {
  uint32_t started = pool.started;
  while (pool.started + 1 < team && start_worker(&pool.workers[pool.started + 1])) pool.started++;
  if (team > pool.started + 1) team = pool.started + 1;
  if (pool.started > started || (team > pool.cores && caller_has_more_cores())) spread_workers();
  return team;
}

static int64_t chunks_per_share(int64_t tasks, uint32_t team) {
  int64_t most = (tasks - 1) / team + 1;
  return most < CHUNKS_PER_SHARE ? most : CHUNKS_PER_SHARE;
}

static announcement announce(const hx_job *job, int64_t tasks) {
  uint32_t team = gather_team(tasks < job->threads ? (uint32_t)tasks : job->threads);
  announcement last = atomic_load_explicit(&pool.latest, memory_order_relaxed);
  announcement next = {last.serial + 1, team, chunks_per_share(tasks, team)};
  uint64_t mode = float_mode();
  if (pool.float_mode != mode) pool.float_mode = mode; /* Else the workers keep their copies. */
  pool.job = *job;
  pool.tasks = tasks;
  atomic_store(&pool.latest, next);
  return next;
}

static void work_in_team(const hx_job *work, int64_t tasks) {
  _Atomic uint32_t *finished = &pool.groups[0].finished;
  atomic_store_explicit(finished, 0, memory_order_relaxed);
  announcement job = announce(work, tasks);
  wake_children(job, 0);
  /* Only the caller looks at every share, and only for as long as it would wait anyway. */
  for (uint32_t step = 0; atomic_load(finished) != expected(job, 0); step++) {
    if (step < job.team)
      empty_share(job, 0, step);
    else if (step % SPINS_BEFORE_YIELD == 0)
      sched_yield();
    else
      relax();
  }
}

/* Still in chunks, so that a long kernel can be stopped. */
static void work_alone(const hx_job *job, int64_t tasks) {
  int64_t chunks = chunks_per_share(tasks, 1);
  for (int64_t chunk = 0; chunk < chunks; chunk++) run_chunk(job, 0, tasks, chunk, chunks);
}

void hx_pool_run(const hx_job *job) {
  int64_t tasks = job->function(job->arguments, 0, 0, job->threads, job->scratch);
  if (tasks <= 0) return;
  if (tasks == 1 || job->threads == 1 || atomic_exchange(&pool.is_taken, true)) {
    work_alone(job, tasks);
    return;
  }
  work_in_team(job, tasks);
  atomic_store_explicit(&pool.is_taken, false, memory_order_release);
  hx_stop_check(job->stop); /* The workers may have left the caller no chunk to poll after. */
}
