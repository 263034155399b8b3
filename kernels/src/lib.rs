//! Internal to Twinsor: the OpenCL kernels, and the choice among them.
