// The instructions of NVIDIA's tensor cores and their loads, from compute capability 8.0 on.
//
// From the prelude: IS_BF16, whether 16-bit operands are bf16 and not f16.
//
// A warp's 32 work-items share a product of 16 by 8. Each holds the sums of the rows WARP_ROW and
// WARP_ROW + 8, at the columns WARP_COLUMN and WARP_COLUMN + 1, in that order.

#define WARP (ITEM / 32)
#define WARP_LANE (ITEM % 32)
#define WARP_ROW (WARP_LANE / 4)
#define WARP_COLUMN (WARP_LANE % 4 * 2)

#if IS_BF16
#define HALF "bf16"
#else
#define HALF "f16"
#endif

#define LOCAL_ADDRESS(pointer) ((uint)(ulong)(pointer))

// Starts a copy of `bytes`, at most 16, to local memory. The rest of the 16 become zeros.
INLINE void start_copy(uint target, __global const void *source, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(target), "l"(source), "r"(bytes) : "memory");
}

// The 16 bits at `source` if `wanted`, else 0, in a register of their own and without a branch.
INLINE uint load_if(int wanted, __global const ushort *source) {
    uint bits;
    asm("{.reg .pred p; setp.ne.s32 p, %2, 0; mov.b32 %0, 0; @p ld.global.nc.u16 %0, [%1];}"
        : "=r"(bits) : "l"(source), "r"(wanted));
    return bits;
}

// Local memory in the hardware's swizzle is rows of 128 bytes, from a multiple of 1,024 on. This is where a row has
// its 16 bytes number `chunk`.
INLINE uint swizzled(int row, int chunk) { return row * 128 + ((row ^ chunk) & 7) * 16; }

INLINE void commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }

// The number has to be a constant.
#define AWAIT_COPIES(but_the_last) asm volatile("cp.async.wait_group %0;" :: "n"(but_the_last) : "memory")

// Within two ulp of f32.
INLINE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#define LDMATRIX(form, blocks, row) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3]) \
                 : "r"(row) : "memory")

// Loads four blocks of 8 by 8, whose rows the warp's lanes point at in turn.
INLINE void load_matrices(uint *blocks, uint row, int transposed) {
    if (transposed) LDMATRIX(".trans", blocks, row); else LDMATRIX("", blocks, row);
}

// The fragments for 16 lines by 16 of K, from `corner` on, where memory has rows of `pitch`
// that run along K or across the lines. On the left that is one fragment, and on the right two.
INLINE void load_fragments(uint *fragments, __local const ushort *corner, int pitch, int k_major, int is_left) {
    const int block = WARP_LANE / 8, row = WARP_LANE % 8;
    const int line = (is_left ? block % 2 : block / 2) * 8, k = (is_left ? block / 2 : block % 2) * 8;
    const int offset = k_major ? (line + row) * pitch + k : (k + row) * pitch + line;
    load_matrices(fragments, LOCAL_ADDRESS(corner + offset), !k_major);
}

INLINE void mma(float *sums, const uint *left, const uint *right) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

// Two values rounded to 16 bits each, as an operand or memory holds them.
INLINE uint pack_pair(float first, float second) {
    uint pair;
    asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// The `value` of the lane whose number differs from this one's in `bits`.
INLINE float shuffle_xor(float value, int bits) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+f"(value) : "r"(bits));
    return value;
}
