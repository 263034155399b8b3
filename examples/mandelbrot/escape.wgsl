// The kernel of escape.cl, in WGSL.

override FRACTION: u32;
override STEPS: u32;

struct View {
    size: vec2<u32>,
    corner: vec2<i32>,
    pitch: i32,
}

@group(0) @binding(0) var<storage, read_write> steps: array<u32>;
@group(0) @binding(1) var<uniform> view: View;

@compute @workgroup_size(8, 8)
fn escape(@builtin(global_invocation_id) id: vec3<u32>) {
    if any(id.xy >= view.size) {
        return;
    }
    let two = 2i << FRACTION;
    let c = view.corner + vec2<i32>(id.xy) * view.pitch;
    var z = vec2(0i);
    var step = 0u;
    while step < STEPS && all(abs(z) <= vec2(two)) && dot(z, z) <= two * two {
        z = (vec2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) >> vec2(FRACTION)) + c;
        step++;
    }
    steps[id.y * view.size.x + id.x] = step;
}
