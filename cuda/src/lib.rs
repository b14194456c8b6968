//! Times ranges of work on CUDA streams, without ever waiting for the device.
