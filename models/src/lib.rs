//! Pretrained networks on Twinsor, with runnable demos.
