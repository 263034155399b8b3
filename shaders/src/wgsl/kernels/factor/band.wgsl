// What the two halves of a turn share, in Householder's reduction to tridiagonal form if SYMMETRIC is 1, and otherwise to
// bidiagonal form, for which `rest` is transposed at every turn.
//
// `rest` is what is left of each matrix. It still owes the update of the turn before: less `w v^T`, and if SYMMETRIC
// less `v w^T` too. `w` is made of the product of `rest` and that `v`. These vectors are the rows of `vectors`.

const PRODUCT = 2u;
const W = 3u;

fn latest_v() -> u32 {
    return args.turn % 2u;
}

fn earlier_v() -> u32 {
    return 1u - args.turn % 2u;
}

// From the `(v, w)` of an element's row and of its column. The two products are rounded alike, which keeps symmetry.
fn updated(value: VALUE, row: vec2<VALUE>, column: vec2<VALUE>) -> VALUE {
    let mirrored = select(VALUE(0), opaque_VALUE(row.x * column.y), SYMMETRIC == 1u);
    return value - opaque_VALUE(opaque_VALUE(row.y * column.x) + mirrored);
}
