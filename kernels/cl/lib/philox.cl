// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

// The first word of the output for a counter of four words and a key of two.
INLINE uint philox(uint a, uint b, uint c, uint d, uint low_key, uint high_key) {
    UNROLL for (int step = 0; step < 10; step++) {
        const uint from_a = mul_hi(a, 0xD2511F53u) ^ d ^ high_key;
        const uint from_c = mul_hi(c, 0xCD9E8D57u) ^ b ^ low_key;
        b = c * 0xCD9E8D57u;
        d = a * 0xD2511F53u;
        a = from_c;
        c = from_a;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    return a;
}
