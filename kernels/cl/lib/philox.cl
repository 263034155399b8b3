// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

#include "lib/wide_product.cl"

// The first word of the output for a counter of four words and a key of two.
INLINE uint philox(uint a, uint b, uint c, uint d, uint low_key, uint high_key) {
    UNROLL for (int step = 0; step < 10; step++) {
        const halves_t of_a = wide_product(a, 0xD2511F53u), of_c = wide_product(c, 0xCD9E8D57u);
        a = of_c.high ^ b ^ low_key;
        b = of_c.low;
        c = of_a.high ^ d ^ high_key;
        d = of_a.low;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    return a;
}
