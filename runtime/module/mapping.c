/* Gets a module from disk into memory, and notices if its file is then written to, as by `cp`.
 *
 * A mapping shows the file's new bytes, or faults if the file has shrunk. So only the weights and
 * the images stay mapped, and the tables that describe the module are copied. */
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "module/file.h"

/* A file up to this size is read. Its short runs then need no check, and it keeps no descriptor. */
enum { MAX_READ_BYTES = 256 << 10 };

struct hx_mapping {
  int descriptor;
  dev_t device;
  ino_t inode;
  uint32_t checksum;           /* The header's, which covers those of the sections. */
  _Atomic int64_t change_time; /* The file's, when its contents were last found right. */
  const char *path;
  alignas(int64_t) char copies[]; /* The tables, then the path. */
};

static int64_t change_time(const struct stat *about) {
  return about->st_ctim.tv_sec * 1000000000LL + about->st_ctim.tv_nsec;
}

static hexir_status io_error(hexir_error *error) {
  return hx_fail(error, HEXIR_IO_ERROR, "%s", strerror(errno));
}

/* Gives the bytes that the tables take. Moves them to `copies`, unless that is NULL. */
static size_t copy_tables(hx_file *file, char *copies) {
  size_t used = 0;
#define HX_COPY(tag, record, name)                                                  \
  {                                                                                 \
    size_t size = file->name.count * sizeof(record);                                \
    if (copies && size) file->name.at = memcpy(copies + used, file->name.at, size); \
    used += hx_round_up(size, sizeof(int64_t));                                     \
  }
  HX_TABLES(HX_COPY)
#undef HX_COPY
  return used;
}

/* If this gives the file a `mapping`, that owns the descriptor. */
static hexir_status map_whole(hx_file *file, const char *path, int descriptor,
                              const struct stat *about, hexir_error *error) {
  file->bytes = hx_map_file(descriptor, (size_t)about->st_size);
  if (!file->bytes) return io_error(error);
  file->size = (size_t)about->st_size;
  HX_TRY(hx_file_parse(file, error));
  hx_gather_huge_pages(file->bytes, file->size); /* Kernels stream through the weights. */
  /* Nothing copies over a file with no name, such as a memfd. */
  if (about->st_nlink == 0) return HEXIR_OK;

  size_t table_bytes = copy_tables(file, NULL);
  size_t path_bytes = strlen(path) + 1;
  hx_mapping *mapping = malloc(sizeof *mapping + table_bytes + path_bytes);
  if (!mapping) return hx_out_of_memory(error);
  mapping->descriptor = descriptor;
  mapping->device = about->st_dev;
  mapping->inode = about->st_ino;
  mapping->checksum = hx_file_header(file)->checksum;
  mapping->change_time = change_time(about);
  mapping->path = memcpy(mapping->copies + table_bytes, path, path_bytes);
  copy_tables(file, mapping->copies);
  file->mapping = mapping;
  return HEXIR_OK;
}

static hexir_status read_whole(hx_file *file, int descriptor, size_t size, hexir_error *error) {
  void *bytes = malloc(size + 1);
  if (!bytes) return hx_out_of_memory(error);
  ssize_t count = read(descriptor, bytes, size);
  hexir_status status =
      count < 0 ? io_error(error) : hx_file_copy(file, bytes, (size_t)count, error);
  free(bytes);
  return status;
}

static hexir_status take_in(hx_file *file, const char *path, int descriptor, hexir_error *error) {
  struct stat about;
  if (fstat(descriptor, &about) != 0) return io_error(error);
  if (!S_ISREG(about.st_mode)) return hx_fail(error, HEXIR_IO_ERROR, "not a regular file");
  if (about.st_size > MAX_READ_BYTES) return map_whole(file, path, descriptor, &about, error);
  return read_whole(file, descriptor, (size_t)about.st_size, error);
}

hexir_status hx_file_map(hx_file *file, const char *path, hexir_error *error) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  hexir_status status = descriptor < 0 ? io_error(error) : take_in(file, path, descriptor, error);
  if (descriptor >= 0 && !file->mapping) close(descriptor);
  return status == HEXIR_OK ? status : hx_fail(error, status, "%s: %s", path, error->message);
}

hexir_status hx_file_copy(hx_file *file, const void *bytes, size_t size, hexir_error *error) {
  if (size > 0) {
    void *copy = hx_map_pages(size);
    if (!copy) return hx_out_of_memory(error);
    file->bytes = memcpy(copy, bytes, size);
    file->size = size;
    mprotect(copy, size, PROT_READ);
  }
  return hx_file_parse(file, error);
}

/* False if the program has closed the descriptor, as a daemon closes them all. */
static bool look_at(const hx_mapping *mapping, struct stat *about) {
  return fstat(mapping->descriptor, about) == 0 && about->st_dev == mapping->device &&
         about->st_ino == mapping->inode;
}

static bool has_same_contents(const hx_file *file) {
  hx_file current = {.bytes = file->bytes, .size = file->size};
  return hx_file_header(file)->checksum == file->mapping->checksum &&
         hx_file_parse(&current, NULL) == HEXIR_OK;
}

hexir_status hx_file_check_unchanged(const hx_file *file, hexir_error *error) {
  hx_mapping *mapping = file->mapping;
  struct stat about;
  if (!mapping || !look_at(mapping, &about)) return HEXIR_OK;
  /* Unlike the modification time, `cp -p` cannot put the change time back. But a rename, a chmod or
   * a link moves it too, so it only says when to verify the checksums again. */
  bool has_same_size = (size_t)about.st_size == file->size;
  if (has_same_size && change_time(&about) == mapping->change_time) return HEXIR_OK;
  if (!has_same_size || !has_same_contents(file))
    return hx_fail(error, HEXIR_BAD_MODULE,
                   "the module's file was overwritten after it was loaded; load it again, and next "
                   "time rename a new file over it: %s",
                   mapping->path);
  mapping->change_time = change_time(&about);
  return HEXIR_OK;
}

void hx_file_close(hx_file *file) {
  if (file->bytes) munmap((void *)file->bytes, file->size);
  if (file->mapping && look_at(file->mapping, &(struct stat){0})) close(file->mapping->descriptor);
  free(file->mapping);
}
