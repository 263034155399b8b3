// For each pixel, how many steps of z = z² + c stay within the circle of radius 2: STEPS at most.
//
// A work-item takes one pixel. Numbers are integers with FRACTION bits after the point: the orbits
// are chaotic, so with floats two devices that round differently would both be right, and disagree.

kernel void escape(global uint *steps, uint2 size, int2 corner, int pitch) {
    uint2 pixel = (uint2)(get_global_id(0), get_global_id(1));
    if (any(pixel >= size)) {
        return;
    }
    const int two = 2 << FRACTION;
    int2 c = corner + convert_int2(pixel) * pitch;
    int2 z = 0;
    uint step = 0;
    // The square is tested first, which keeps the products from overflowing.
    while (step < STEPS && all(abs(z) <= two) && z.x * z.x + z.y * z.y <= two * two) {
        z = ((int2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) >> FRACTION) + c;
        step++;
    }
    steps[pixel.y * size.x + pixel.x] = step;
}
