// What the kernels of factorisations share. The outer axis counts the matrices, and neighbouring invocations take
// neighbouring rows. What is left to factor stands in `work`, and what is finished goes to `output`.

const PANEL = 32u;

// Each element's products are taken off in this way and in order, so that within a panel a row which repeats an
// earlier one cancels exactly.
fn less_product(value: VALUE, a: VALUE, b: VALUE) -> VALUE {
    return opaque_VALUE(fma(-a, b, value));
}
