//! SQL for lagline, on DataFusion.
