/* Continues a list of token ids with a language model, always taking the likeliest token:
 * generate_tokens model.hxb COUNT ID... */
#include <hexir.h>
#include <stdio.h>
#include <stdlib.h>

static hexir_error error;

static void check(hexir_status status) {
  if (status == HEXIR_OK) return;
  fprintf(stderr, "error: %s\n", error.message);
  exit(1);
}

static int64_t number(const char *text) {
  char *end = NULL;
  int64_t value = strtoll(text, &end, 10);
  if (end != text && !*end && value >= 0) return value;
  fprintf(stderr, "error: '%s' is not a count or a token id\n", text);
  exit(2);
}

static int64_t likeliest(const hexir_tensor *logits) {
  const float *values = logits->data;
  int64_t best = 0;
  for (int64_t id = 1; id < logits->shape[1]; id++)
    if (values[id] > values[best]) best = id;
  return best;
}

/* The metadata is decimal ids with spaces between them, and no NUL at the end. */
static bool is_stop_token(const hexir_module *module, int64_t token) {
  size_t size = 0;
  const char *ids = hexir_module_metadata(module, "stop_tokens", &size);
  for (size_t i = 0; ids && i < size; i++) {
    int64_t id = 0;
    for (; i < size && ids[i] != ' '; i++) id = id * 10 + (ids[i] - '0');
    if (id == token) return true;
  }
  return false;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: generate_tokens model.hxb COUNT ID...\n");
    return 2;
  }
  hexir_tensor ids = {.dtype = HEXIR_I64, .rank = 2, .shape = {1, argc - 3}};
  check(hexir_tensor_allocate(&ids, "cpu", HEXIR_STORAGE_BUFFER, &error));
  int64_t *tokens = ids.data;
  for (int i = 3; i < argc; i++) tokens[i - 3] = number(argv[i]);

  hexir_module *module = NULL;
  hexir_context *context = NULL;
  hexir_session *session = NULL;
  check(hexir_module_load(argv[1], NULL, &module, &error));
  check(hexir_context_create(module, &context, &error));
  check(hexir_session_create(module, &session, &error));

  /* The first run reads the prompt and allocates the logits. The others take one token each. */
  hexir_tensor logits = {0};
  for (int64_t left = number(argv[2]); left > 0; left--) {
    check(hexir_session_run(session, context, &ids, 1, &logits, 1, 0, &error));
    tokens[0] = likeliest(&logits);
    ids.shape[1] = 1;
    if (is_stop_token(module, tokens[0])) break;
    printf("%lld\n", (long long)tokens[0]);
  }

  hexir_tensor_release(&logits);
  hexir_tensor_release(&ids);
  hexir_session_free(session);
  hexir_context_free(context);
  hexir_module_free(module);
  return 0;
}
