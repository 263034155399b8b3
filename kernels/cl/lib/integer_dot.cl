// The dot product of four 8-bit integers with four others, in one instruction.
//
// From the prelude: INTEGER_DOT, 0 or one of the three below; LHS and RHS, each i8 or u8. Arm's needs them to be the same.

#define KHRONOS_DOT 1
#define ARM_DOT 2
#define NVIDIA_DOT 3

#if INTEGER_DOT == ARM_DOT
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

#if INTEGER_DOT
#define packed_dot_i8i8 dot_4x8packed_ss_int
#define packed_dot_i8u8 dot_4x8packed_su_int
#define packed_dot_u8i8 dot_4x8packed_us_int
#define packed_dot_u8u8 dot_4x8packed_uu_uint
#define ptx_sign_i8 ".s32"
#define ptx_sign_u8 ".u32"

INLINE int add_dot(int sum, const STORED(LHS) *left, const STORED(RHS) *right) {
    const VECTOR(LHS) a = (VECTOR(LHS))(left[0], left[1], left[2], left[3]);
    const VECTOR(RHS) b = (VECTOR(RHS))(right[0], right[1], right[2], right[3]);
#if INTEGER_DOT == KHRONOS_DOT
    return add_i32(sum, JOIN(TYPED(packed_dot, LHS), RHS)(as_uint(a), as_uint(b)));
#elif INTEGER_DOT == ARM_DOT
    return add_i32(sum, arm_dot(a, b));
#else
    asm("dp4a" TYPED(ptx_sign, LHS) TYPED(ptx_sign, RHS) " %0, %1, %2, %0;" : "+r"(sum) : "r"(as_uint(a)), "r"(as_uint(b)));
    return sum;
#endif
}
#endif
