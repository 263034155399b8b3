// An associative way to combine values, and the value that changes nothing.
//
// From the prelude: FOLD, one of sum, prod, largest and smallest; DTYPE, that of the values.

typedef VALUE(DTYPE) value_t;

// Not JOIN, which may not appear within its own expansion.
#define PICK_EXPANDED(table, fold) table##fold
#define PICK(table, fold) PICK_EXPANDED(table, fold)

#define COMBINE PICK(function_of_, FOLD)
#define function_of_sum OF(add, DTYPE)
#define function_of_prod OF(mul, DTYPE)
#define function_of_largest OF(max, DTYPE)
#define function_of_smallest OF(min, DTYPE)

#define IDENTITY PICK(identity_of_, FOLD)
#define identity_of_sum ((value_t)0)
#define identity_of_prod ((value_t)1)
#define identity_of_largest OF(lowest, DTYPE)
#define identity_of_smallest OF(highest, DTYPE)
