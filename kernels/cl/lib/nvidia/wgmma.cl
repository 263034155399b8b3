// The asynchronous products of NVIDIA's compute capability 9.0. A warpgroup, which is four warps, computes 64 rows.
// Each warp holds 16 of them, laid out as for `mma`.
//
// These lean on two things that NVIDIA does not document. Their kernels take up to 192 KiB of local memory, where the
// device reports 48. And `wgmma` needs the PTX target sm_90a, where the driver compiles for sm_90, so it is written as
// a PTX comment: the host takes the built program's PTX, removes the markers, sets the target and builds that.
//
// Before it: lib/nvidia/ptx.cl.

#define SM90A "//sm_90a "
#define TEXT_EXPANDED(x) #x
#define TEXT(x) TEXT_EXPANDED(x)

// Accumulators, as the first operands of an `asm` and as its text.
#define SUMS_4(how, sums) how((sums)[0]), how((sums)[1]), how((sums)[2]), how((sums)[3])
#define SUMS_16(how, sums) SUMS_4(how, sums), SUMS_4(how, sums + 4), SUMS_4(how, sums + 8), SUMS_4(how, sums + 12)
#define SUMS_32(how, sums) SUMS_16(how, sums), SUMS_16(how, sums + 16)
#define SUMS_64(how, sums) SUMS_32(how, sums), SUMS_32(how, sums + 32)
#define SUMS_128(how, sums) SUMS_64(how, sums), SUMS_64(how, sums + 64)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define REGISTERS_32 "{" TEN() TEN(1) TEN(2) "%30,%31}"
#define REGISTERS_64 "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60,%61,%62,%63}"
#define REGISTERS_128 "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) \
    "%120,%121,%122,%123,%124,%125,%126,%127}"

// The text of a product, which adds to its accumulators if `adds` is 1.
#define WGMMA(adds, form, operands) \
    SM90A "{.reg .pred adds; setp.eq.u32 adds, 1, " #adds "; wgmma.mma_async.sync.aligned." form " " operands ";}"

// How the hardware finds a `quarter` of a K tile of swizzled rows. There is a row for each line of a K-major operand,
// and otherwise one for each k of each 64 lines.
INLINE ulong descriptor(uint k_tile, int k_major, int quarter) {
    const uint address = k_tile + quarter * (k_major ? 32 : 2048);
    return (address & 0x3FFFF) >> 4 | (k_major ? 1UL : 512UL) << 16 | 64UL << 32 | 1UL << 62;
}

// Lets the products see this work-item's finished copies, after the next barrier.
INLINE void publish_copies(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void begin_products(void) { asm volatile(SM90A "wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products(void) { asm volatile(SM90A "wgmma.commit_group.sync.aligned;" ::: "memory"); }

// The number has to be a constant.
#define AWAIT_PRODUCTS(but_the_last) asm volatile(SM90A "wgmma.wait_group.sync.aligned %0;" :: "n"(but_the_last) : "memory")

// Keeps the compiler from moving the work on 32 accumulators across this point.
INLINE void pin_sums(float *sums) { asm volatile("" : SUMS_32("+f", sums)); }
