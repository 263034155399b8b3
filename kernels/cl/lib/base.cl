// What every kernel stands on: the dtypes, and what OpenCL C has no words for.
//
// From the prelude: GROUP, the work-group's size; CPU_SHAPED, whether code should suit a compiler
// that vectorises loops, and if so SIMD_FLOATS, the f32 in a register; FAST_FMA, whether `fma` is one quick
// instruction; USES_F64; SUBGROUP, the width of the sub-groups that the kernel shuffles in, or 0.
//
// A dtype `d` is a token such as `f16`. It stands in memory as STORED(d) and in a variable as
// VALUE(d); UNPACK and PACK convert between the two, and NARROW brings a computed value into the
// dtype's own set of values.

// A value must not depend on which ops it was fused with. Kernels ask for `multiply_add` by name.
#pragma OPENCL FP_CONTRACT OFF
#if USES_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// A kernel's first parameter is its `args_t`, which holds all that is no buffer. A driver's time for a
// launch grows with the number of arguments, and not with their size.
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) SUBGROUP_ATTRIBUTE void
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define UNROLL_FOR(index, count) UNROLL for (int index = 0; index < (count); index++)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)

#if SUBGROUP
#include "lib/subgroup.cl"
#else
#define SUBGROUP_ATTRIBUTE
#define LEADING_ITEM ITEM
#define ITEM (GROUP > 1 ? (int)get_local_id(0) : 0)
#endif

#if GROUP > 1
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SYNC()
#endif

#define STORED(d) JOIN(stored_, d)
#define stored_boolean uchar
#define stored_u8 uchar
#define stored_i8 char
#define stored_u16 ushort
#define stored_i16 short
#define stored_i32 int
#define stored_u32 uint
#define stored_i64 long
#define stored_f16 ushort
#define stored_bf16 ushort
#define stored_f32 float
#define stored_f64 double

// The dtype that `d` is computed in.
#define ARITH(d) JOIN(arith_, d)
#define arith_boolean i32
#define arith_u8 i32
#define arith_i8 i32
#define arith_u16 i32
#define arith_i16 i32
#define arith_i32 i32
#define arith_u32 u32
#define arith_i64 i64
#define arith_f16 f32
#define arith_bf16 f32
#define arith_f32 f32
#define arith_f64 f64

#define VALUE(d) STORED(ARITH(d))

// The version of a function or a constant for `d`, and that for the type that `d` is computed in.
#define TYPED(name, d) JOIN(name##_, d)
#define OF(name, d) JOIN(name##_, ARITH(d))

#define UNPACK(d, stored) JOIN(unpack_, d)(stored)
#define unpack_boolean (int)
#define unpack_u8 (int)
#define unpack_i8 (int)
#define unpack_u16 (int)
#define unpack_i16 (int)
#define unpack_i32
#define unpack_u32
#define unpack_i64
#define unpack_bf16(bits) as_float((uint)(bits) << 16)
#define unpack_f32
#define unpack_f64

#define PACK(d, value) JOIN(pack_, d)(value)
#define pack_boolean(value) ((uchar)((value) != 0))
#define pack_u8 (uchar)
#define pack_i8 (char)
#define pack_u16 (ushort)
#define pack_i16 (short)
#define pack_i32
#define pack_u32
#define pack_i64
#define pack_f32
#define pack_f64

#define NARROW(d, value) UNPACK(d, PACK(d, value))

// `pack_bf16` for a value that is one already. A compiler does not see that rounding it again changes nothing.
INLINE ushort exact_bf16(float value) { return as_uint(value) >> 16; }

INLINE ushort pack_bf16(float value) {
    const uint bits = as_uint(value);
    return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

#if CPU_SHAPED
// The built-in conversions are calls, which would keep a loop from being vectorised.
INLINE float unpack_f16(ushort bits) {
    const int size = bits & 0x7FFF;
    const int normal = (size << 13) + (size >= 0x7C00 ? 0x70000000 : 0x38000000);
    const int magnitude = size < 0x400 ? as_int((float)size * 0x1p-24f) : normal;
    return as_float(magnitude | (uint)(bits & 0x8000) << 16);
}

INLINE ushort pack_f16(float value) {
    const int size = as_int(value) & 0x7FFFFFFF;
    // Beside 0.5, an f32 has the spacing of the f16 subnormals, so this sum does the rounding.
    const int subnormal = as_int(as_float(size) + 0.5f) - 0x3F000000;
    const int normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
    const int beyond = size > 0x7F800000 ? 0x7E00 : 0x7C00;
    const int magnitude = size >= 0x47800000 ? beyond : size < 0x38800000 ? subnormal : normal;
    return magnitude | (as_uint(value) >> 16 & 0x8000);
}
#else
INLINE float unpack_f16(ushort bits) { return vload_half(0, (const __private half *)&bits); }

INLINE ushort pack_f16(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (__private half *)&bits);
    return bits;
}
#endif
