#include "hal/cpu/isa.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

static const char *const levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", NULL};
static const char *const extensions[] = {"avxvnni", "avx512vnni", "avx512bf16", "avx512fp16", NULL};

typedef struct {
  unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf ask(unsigned leaf, unsigned subleaf) {
  cpuid_leaf answer = {0};
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Which registers the operating system saves. */
static unsigned saved_state(void) {
  unsigned low = 0;
  __asm__("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

static hx_isa detect(void) {
  enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 };
  cpuid_leaf basic = ask(1, 0);
  cpuid_leaf more = ask(7, 0);
  cpuid_leaf newest = ask(7, 1);
  bool v2 = has(basic.ecx, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B);
  bool v3 = v2 && has(basic.ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) &&
            has(more.ebx, bit_AVX2 | bit_BMI | bit_BMI2) && has(saved_state(), AVX_STATE);
  bool v4 = v3 && has(saved_state(), AVX512_STATE) &&
            has(more.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
  /* By bit number, since older compilers lack the names. */
  bool found[] = {newest.eax >> 4 & 1, more.ecx >> 11 & 1, newest.eax >> 5 & 1, more.edx >> 23 & 1};
  hx_isa isa = {.level = 1 + v2 + v3 + v4};
  for (int i = 0; extensions[i]; i++) isa.extensions |= (uint32_t)found[i] << i;
  return isa;
}

void hx_processor_model(char model[static 49]) {
  cpuid_leaf brand[] = {ask(0x80000002, 0), ask(0x80000003, 0), ask(0x80000004, 0)};
  size_t length = strnlen(memcpy(model, brand, sizeof brand), sizeof brand);
  while (length > 0 && model[length - 1] == ' ') length--;
  model[length] = '\0';
}

#else
#include <sys/auxv.h>

static const char *const levels[] = {"aarch64", NULL};
static const char *const extensions[] = {"dotprod", "fullfp16", NULL};

static hx_isa detect(void) {
  unsigned long features = getauxval(AT_HWCAP);
  return (hx_isa){1, (features & HWCAP_ASIMDDP ? 1U : 0) | (features & HWCAP_ASIMDHP ? 2U : 0)};
}

void hx_processor_model(char model[static 49]) { memcpy(model, "AArch64", sizeof "AArch64"); }

#endif

/* Takes the word at `*text`, up to a plus sign. Returns its place in `names`, or -1. */
static int take_word(const char **text, const char *const *names) {
  const char *word = *text;
  size_t length = strcspn(word, "+");
  *text += length;
  for (int i = 0; names[i]; i++)
    if (strlen(names[i]) == length && strncmp(names[i], word, length) == 0) return i;
  return -1;
}

static bool parse(const char *target, hx_isa *isa) {
  *isa = (hx_isa){.level = 1 + take_word(&target, levels)};
  while (*target++ == '+') {
    int extension = take_word(&target, extensions);
    if (extension < 0) return false;
    isa->extensions |= 1U << extension;
  }
  return isa->level > 0;
}

static hx_isa detected; /* Once, since CPUID traps in a virtual machine. */
static void remember_detected(void) { detected = detect(); }

hexir_status hx_host_isa(hx_isa *isa, hexir_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, remember_detected);
  *isa = detected;
  const char *setting = getenv("HEXIR_CPU");
  if (!setting || !*setting) return HEXIR_OK;
  hx_isa cap;
  if (!parse(setting, &cap))
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "HEXIR_CPU is '%s', not an instruction set like %s",
                   setting, hx_isa_level_name(detected));
  if (cap.level < isa->level) isa->level = cap.level;
  isa->extensions &= cap.extensions;
  return HEXIR_OK;
}

int hx_isa_rank(hx_isa host, const char *target) {
  hx_isa isa;
  if (!parse(target, &isa) || isa.level > host.level || isa.extensions & ~host.extensions) return 0;
  return 32 * isa.level + __builtin_popcount(isa.extensions);
}

const char *hx_isa_level_name(hx_isa isa) { return levels[isa.level - 1]; }
