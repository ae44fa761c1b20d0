/* Randomness as a function of its inputs, so that every process computes the same readings. */
#ifndef NVSIM_RANDOM_H
#define NVSIM_RANDOM_H

#include <stdint.h>

/* SplitMix64's output function. Chain it to derive one key from another. */
static inline uint64_t random_bits(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Even over [0, 1). */
static inline double random_share(uint64_t key, uint64_t index)
{
    return (random_bits(key, index) >> 11) * 0x1p-53;
}

/* Bell-shaped, with mean 0 and standard deviation 1, and never beyond 3. */
static inline double random_bell(uint64_t key, uint64_t index)
{
    uint64_t bits = random_bits(key, index);
    int sum = (int)(bits & 0xffff) + (int)(bits >> 16 & 0xffff) + (int)(bits >> 32 & 0xffff);
    return sum * (2.0 / 0xffff) - 3;
}

#endif
