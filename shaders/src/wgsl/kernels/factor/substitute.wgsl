// Forward substitution by a lower triangle of at most PANEL lines, in workgroup memory. A group takes SIDES columns,
// and an invocation one row of two of them.

const SIDES = 2u * GROUP / PANEL;

// Both stand column by column.
var<workgroup> triangle: array<array<VALUE, PANEL>, PANEL>;
var<workgroup> found: array<array<VALUE, PANEL>, SIDES>;

// The invocation's columns among the group's.
fn sides_of(item: u32) -> vec2<u32> {
    return item / PANEL + vec2(0u, SIDES / 2u);
}

// The invocation's elements of the solution, from its elements of the right-hand sides. The triangle has
// `size` lines, and ones in place of its diagonal if it is `unit`.
fn substitute(given: vec2<VALUE>, item: u32, size: u32, unit: bool) -> vec2<VALUE> {
    let row = item % PANEL;
    let sides = sides_of(item);
    var own = given;
    workgroupBarrier();
    for (var step = 0u; step < size; step++) {
        if row == step {
            if !unit {
                own = vec2(div_VALUE(own.x, triangle[step][step]), div_VALUE(own.y, triangle[step][step]));
            }
            found[sides.x][step] = own.x;
            found[sides.y][step] = own.y;
        }
        workgroupBarrier();
        if row > step {
            own.x = less_product(own.x, triangle[step][row], found[sides.x][step]);
            own.y = less_product(own.y, triangle[step][row], found[sides.y][step]);
        }
    }
    return own;
}
