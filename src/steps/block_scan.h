/*
 * The passes that touch every byte, 16 at a time. The compiler's vector types become SSE2 or NEON
 * without any code for a particular processor.
 */
#ifndef JOULES_STEPS_BLOCK_SCAN_H
#define JOULES_STEPS_BLOCK_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define BLOCK_BYTES 16
#define ESCAPE '\x1b'

typedef uint8_t block __attribute__((vector_size(BLOCK_BYTES)));
typedef uint32_t block_quads __attribute__((vector_size(BLOCK_BYTES)));
typedef uint64_t block_halves __attribute__((vector_size(BLOCK_BYTES)));

static inline block block_load(const char *bytes)
{
    block loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static inline bool block_any(block mask)
{
    return (((block_halves)mask)[0] | ((block_halves)mask)[1]) != 0;
}

/* The index of the first byte that is set. There must be one. */
static inline size_t block_first(block mask)
{
    block_halves halves = (block_halves)mask;
    uint64_t half = halves[0] ? halves[0] : halves[1];
    int bit =
        __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_clzll(half) : __builtin_ctzll(half);
    return (halves[0] ? 0 : 8) + (size_t)bit / 8;
}

static inline block block_zero_digits(block bytes)
{
    block value = bytes - '0';
    return bytes - (value & (block)(value <= 9));
}

/* The first newline, return, backspace or escape, or `end`. */
static inline const char *find_control_byte(const char *at, const char *end)
{
    for (; end - at >= BLOCK_BYTES; at += BLOCK_BYTES) {
        block bytes = block_load(at);
        block hits =
            (block)((bytes == '\n') | (bytes == '\r') | (bytes == '\b') | (bytes == ESCAPE));
        if (block_any(hits))
            return at + block_first(hits);
    }
    while (at < end && *at != '\n' && *at != '\r' && *at != '\b' && *at != ESCAPE)
        at++;
    return at;
}

static inline uint64_t skeleton_mix(uint64_t hash, block bytes)
{
    block_halves halves = (block_halves)block_zero_digits(bytes);
    hash = (hash ^ halves[0]) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 32) ^ halves[1]) * 0xd6e8feb86659fd93U;
    return hash ^ (hash >> 32);
}

/* A hash of a line's skeleton, which is the line with every digit turned to 0. */
static inline uint64_t skeleton_hash(const char *text, size_t text_bytes)
{
    if (text_bytes < BLOCK_BYTES) {
        char padded[BLOCK_BYTES] = {0};
        memcpy(padded, text, text_bytes);
        return skeleton_mix(0, block_load(padded));
    }
    uint64_t hash = 0;
    size_t last = text_bytes - BLOCK_BYTES;
    for (size_t at = 0; at < last; at += BLOCK_BYTES)
        hash = skeleton_mix(hash, block_load(text + at));
    return skeleton_mix(hash, block_load(text + last));
}

#define SKELETON_PADDING_BYTES (2 * BLOCK_BYTES)

/* Follows the skeleton with SKELETON_PADDING_BYTES of NUL, so that readers can look ahead. */
static inline void skeleton_copy(char *skeleton, const char *text, size_t text_bytes)
{
    memcpy(skeleton, text, text_bytes);
    memset(skeleton + text_bytes, 0, SKELETON_PADDING_BYTES);
    for (size_t at = 0; at < text_bytes; at += BLOCK_BYTES) {
        block zeroed = block_zero_digits(block_load(skeleton + at));
        memcpy(skeleton + at, &zeroed, sizeof zeroed);
    }
}

static inline block_quads quads_equal(block bytes, const char four[4])
{
    uint32_t wanted;
    memcpy(&wanted, four, sizeof wanted);
    return (block_quads)((block_quads)bytes == wanted);
}

/*
 * Whether a padded skeleton holds a fraction, or the stem of a word for a step or a loss. Lines
 * without one are not cut into words, which makes output that never repeats four times as fast.
 */
static inline bool skeleton_has_stem(const char *skeleton, size_t text_bytes)
{
    block hits = {0};
    for (const char *at = skeleton; at < skeleton + text_bytes; at += BLOCK_BYTES) {
#pragma GCC unroll 4
        for (size_t shift = 0; shift < 4; shift++) {
            block lower = block_load(at + shift) | 0x20;
            hits |= (block)(quads_equal(lower, "step") | quads_equal(lower, "iter") |
                            quads_equal(lower, "batc") | quads_equal(lower, "epoc") |
                            quads_equal(lower, "upda") | quads_equal(lower, "roun") |
                            quads_equal(lower, "epis") | quads_equal(lower, "loss") |
                            quads_equal(lower, "cost") | quads_equal(lower, "tick") |
                            quads_equal(lower, "0it ") | quads_equal(lower, "0 / "));
        }
        block second = block_load(at + 1);
        block third = block_load(at + 2);
        hits |= (block)((block_load(at) == '0') &
                        (((second == '/') & (third <= '?')) | ((second == ']') & (third == '\t'))));
    }
    return block_any(hits);
}

#endif
