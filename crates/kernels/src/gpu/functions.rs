//! Functions that several kernels call.

use cubecl::ir::dialect::vector::CompositeConstructOp;
use cubecl::prelude::*;

pub(super) type Quad = Vector<f32, Const<4>>;

/// For the first thread, the sums of `values` over the workgroup in a fixed order. All threads must call it together.
#[cube]
pub(super) fn cube_sums(values: Quad, #[comptime] threads: usize) -> Quad {
    let mut scratch = Shared::<[Quad]>::new_slice(threads);
    let unit = UNIT_POS as usize;
    let mut total = values;
    scratch[unit] = values;
    sync_cube();
    if unit < 16 {
        for other in range_stepped(unit + 16, threads, 16) {
            total += scratch[other];
        }
        scratch[unit] = total;
    }
    sync_cube();
    if unit == 0 {
        for other in 1..16usize {
            total += scratch[other];
        }
    }
    total
}

/// Builds a vector in one step. CubeCL's only way is `insert`, which becomes a lambda in Metal.
#[cube]
pub(super) fn quad(first: f32, second: f32, third: f32, fourth: f32) -> Quad {
    intrinsic!(|scope| {
        let values = [first, second, third, fourth].map(|value| value.read_value(scope)).to_vec();
        let quad_type = Quad::__expand_as_type(scope);
        let construct = CompositeConstructOp::new(scope.ctx_mut(), quad_type, values);
        scope.register_with_result(&construct).into()
    })
}

/// Shaders only promise an absolute error for `ln`, which is not enough near 1.
#[cube]
pub(super) fn ln_1p(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let square = s * s;
    let series = ((square / 7.0 + 0.2) * square * square + square / 3.0 + 1.0) * s * 2.0;
    select(x < 0.25, series, f32::ln(x + 1.0))
}
