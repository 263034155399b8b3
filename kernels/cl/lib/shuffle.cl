// `shuffle_word` of lib/subgroup.cl for any value. Included once for each type in use, with T as its dtype.

INLINE VALUE(T) OF(shuffle, T)(VALUE(T) value, int lane) {
    union { VALUE(T) whole; uint words[sizeof(VALUE(T)) / 4]; } bits;
    bits.whole = value;
    UNROLL_FOR(i, sizeof(VALUE(T)) / 4) bits.words[i] = shuffle_word(bits.words[i], lane);
    return bits.whole;
}
