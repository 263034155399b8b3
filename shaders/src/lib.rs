//! Internal to Twinsor: the WGSL shaders, and the choice among them.
