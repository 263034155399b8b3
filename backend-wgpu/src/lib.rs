//! Internal to Twinsor: the wgpu backend.
