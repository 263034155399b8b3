//! Internal to Twinsor: the OpenCL backend.
