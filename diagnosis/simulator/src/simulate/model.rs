//! The work of a transformer: its kernels and payloads, in units of one layer's forward pass.

use super::Parallelism;

/// What a kernel does, as far as faults tell kernels apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Attention,
    Gemm,
    Expert,
    Pointwise,
    Loss,
    Optimizer,
}

pub(super) struct Kernel {
    pub(super) role: Role,
    pub(super) share: f64,
    /// Its name and its host operator's, forward and then backward.
    pub(super) names: [(&'static str, &'static str); 2],
}

const GEMM_NAMES: [(&str, &str); 2] = [
    ("sm90_xmma_gemm_bf16bf16_bf16f32_tn_n_tilesize128x128x64", "aten::addmm"),
    ("sm90_xmma_gemm_bf16bf16_bf16f32_nt_n_tilesize128x128x64", "aten::mm"),
];

const NORM: Kernel = Kernel {
    role: Role::Pointwise,
    share: 0.05,
    names: [
        ("vectorized_layer_norm_kernel", "aten::native_layer_norm"),
        ("layer_norm_grad_input_kernel", "aten::native_layer_norm_backward"),
    ],
};
const PROJECTION: Kernel = Kernel { role: Role::Gemm, share: 0.25, names: GEMM_NAMES };
const ATTENTION: Kernel = Kernel {
    role: Role::Attention,
    share: 0.25,
    names: [
        ("flash_fwd_kernel", "aten::scaled_dot_product_attention"),
        ("flash_bwd_dq_dk_dv_loop_kernel", "aten::scaled_dot_product_attention_backward"),
    ],
};
const FEED_FORWARD: Kernel = Kernel { role: Role::Gemm, share: 0.4, names: GEMM_NAMES };
const ACTIVATION: Kernel = Kernel {
    role: Role::Pointwise,
    share: 0.05,
    names: [("gelu_elementwise_kernel", "aten::gelu"), ("gelu_backward_elementwise_kernel", "aten::gelu_backward")],
};
const ROUTER: Kernel = Kernel {
    role: Role::Pointwise,
    share: 0.05,
    names: [("gatherTopK", "aten::topk"), ("scatter_gather_elementwise_kernel", "aten::scatter")],
};
const EXPERTS: Kernel = Kernel {
    role: Role::Expert,
    share: 0.4,
    names: [("cutlass_grouped_gemm_tn", "aten::_grouped_mm"), ("cutlass_grouped_gemm_nt", "aten::_grouped_mm")],
};

/// These three have a share of a whole stage's work.
pub(super) const EMBEDDING: Kernel = Kernel {
    role: Role::Pointwise,
    share: 0.003,
    names: [("indexSelectLargeIndex", "aten::embedding"), ("embedding_backward_kernel", "aten::embedding_backward")],
};
pub(super) const LOSS: Kernel = Kernel {
    role: Role::Loss,
    share: 0.015,
    names: [("cunn_SoftMaxForward", "aten::cross_entropy_loss"), ("cunn_SoftMaxBackward", "aten::nll_loss_backward")],
};
pub(super) const OPTIMIZER: Kernel =
    Kernel { role: Role::Optimizer, share: 0.1, names: [("multi_tensor_apply_kernel", "aten::_fused_adamw_"); 2] };

pub(super) struct Transfer {
    pub(super) operation: &'static str,
    pub(super) operator: &'static str,
    pub(super) kernel: &'static str,
    pub(super) gloo: &'static str,
    /// Its time between machines.
    pub(super) share: f64,
}

const fn all_reduce(share: f64) -> Transfer {
    let kernel = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL";
    Transfer { operation: "allreduce", operator: "c10d::allreduce_", kernel, gloo: "gloo:all_reduce", share }
}

pub(super) const SEND_RECV_KERNEL: &str = "ncclDevKernel_SendRecv";

const ACTIVATIONS: Transfer = all_reduce(0.2);
const TOKENS: Transfer = Transfer {
    operation: "all_to_allv",
    operator: "c10d::alltoall_base_",
    kernel: SEND_RECV_KERNEL,
    gloo: "gloo:all_to_all",
    share: 0.15,
};
pub(super) const GRADIENTS: Transfer = all_reduce(0.8);
pub(super) const SCALAR: Transfer = all_reduce(0.0);
pub(super) const WEIGHTS: Transfer = Transfer {
    operation: "_allgather_base",
    operator: "c10d::_allgather_base_",
    kernel: "ncclDevKernel_AllGather_RING_LL",
    gloo: "gloo:all_gather",
    share: 0.4,
};
pub(super) const GRADIENT_SHARDS: Transfer = Transfer {
    operation: "_reduce_scatter_base",
    operator: "c10d::_reduce_scatter_base_",
    kernel: "ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL",
    gloo: "gloo:reduce_scatter",
    share: 0.45,
};
pub(super) const SEND: Transfer =
    Transfer { operation: "send", operator: "c10d::send", kernel: SEND_RECV_KERNEL, gloo: "gloo:send", share: 0.03 };
pub(super) const RECEIVE: Transfer = Transfer { operation: "recv", operator: "c10d::recv_", gloo: "gloo:recv", ..SEND };

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Compute(&'static Kernel),
    Exchange(Parallelism, &'static Transfer),
}

/// A layer is an attention block, and then a dense or an expert block.
pub(super) fn blocks(has_experts: bool) -> [&'static [Piece]; 2] {
    const ATTENTION_BLOCK: &[Piece] = &[Piece::Compute(&NORM), Piece::Compute(&PROJECTION), Piece::Compute(&ATTENTION)];
    const DENSE_BLOCK: &[Piece] = &[Piece::Compute(&FEED_FORWARD), Piece::Compute(&ACTIVATION)];
    const ROUTE: Piece = Piece::Exchange(Parallelism::Expert, &TOKENS);
    const EXPERT_BLOCK: &[Piece] = &[Piece::Compute(&ROUTER), ROUTE, Piece::Compute(&EXPERTS), ROUTE];
    [ATTENTION_BLOCK, if has_experts { EXPERT_BLOCK } else { DENSE_BLOCK }]
}

/// What ends each block, in both directions.
pub(super) const BLOCK_END: Piece = Piece::Exchange(Parallelism::Tensor, &ACTIVATIONS);

pub(super) const LOADER: &str = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__";
pub(super) const COLLECTOR: &str = "<built-in function collect>";
pub(super) const COMPILER: &str = "torch/_dynamo/convert_frame.py(812): _compile";
