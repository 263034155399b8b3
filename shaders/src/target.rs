//! What planning needs to know about a device.

/// The limits and habits of a device. It has at least WebGPU's default limits on work-groups.
#[derive(Clone, Debug)]
pub struct Target {
    /// The most bytes of a buffer that one binding can show: at most 2³¹.
    pub binding_bytes: usize,
    /// What the start of a binding is a multiple of: at least 32.
    pub binding_alignment: usize,
    /// The most storage buffers that one launch should bind.
    pub storage_buffers: usize,
    /// The most groups along one dimension of a grid.
    pub groups_per_dimension: usize,
    /// The most invocations in a group: at least [`GROUP`](Self::GROUP).
    pub largest_group: usize,
    /// The memory that a group can share.
    pub workgroup_bytes: usize,
    /// How many invocations keep the device busy. Long ops are cut up until there are as many.
    pub invocations: usize,
    /// The most [work](crate::Launch::work) for one launch, which has to end well before a
    /// watchdog would step in.
    pub launch_work: usize,
    /// The most rows or columns of a matrix product that is quicker without tiles.
    pub thin_product: usize,
    /// Whether an invocation can keep some 200 values in registers.
    pub many_registers: bool,
    /// What changes the text of shaders.
    pub dialect: Dialect,
}

/// The traits of a device that change the text of shaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dialect {
    /// The most bytes of arguments that can be immediates. More than that go in a uniform buffer.
    pub immediate_bytes: usize,
    /// Whether storing one component of a vector leaves the others alone. WGSL does not say so.
    pub component_stores: bool,
    /// Whether f32 division and square roots are approximate, and `fma` rounds once.
    pub coarse_division: bool,
    /// Whether `pack2x16float` rounds to the nearest even, and both it and its inverse keep subnormal values.
    pub exact_halves: bool,
    /// Whether there are integers of 64 bits, and so a product of two u32 in one step.
    pub wide_integers: bool,
    /// The size of every subgroup, or 0 if there are none or their size varies.
    pub subgroup: usize,
    /// The side of the cooperative matrices in which a subgroup multiplies f16 into sums of f32, or 0 if it has
    /// none. It is 8 or 16, and each invocation holds 8 elements of one.
    pub fragment: usize,
}

impl Target {
    /// The invocations in a group, unless a shader says otherwise.
    pub const GROUP: usize = 256;

    /// A small GPU with nothing beyond what WebGPU promises.
    pub const BASELINE: Self = Self {
        binding_bytes: 128 << 20,
        binding_alignment: 256,
        storage_buffers: 8,
        groups_per_dimension: 65_535,
        largest_group: Self::GROUP,
        workgroup_bytes: 16 << 10,
        invocations: 1 << 16,
        launch_work: 1 << 31,
        thin_product: 4,
        many_registers: false,
        dialect: Dialect {
            immediate_bytes: 0,
            component_stores: false,
            coarse_division: true,
            exact_halves: false,
            wide_integers: false,
            subgroup: 0,
            fragment: 0,
        },
    };
}
