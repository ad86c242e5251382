#ifndef HX_BASE_CHECKSUM_H
#define HX_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* The CRC-32 of zlib. `crc` is 0, or the checksum of the bytes that came before. */
uint32_t hx_crc32(uint32_t crc, const uint8_t *bytes, size_t size);

#endif
