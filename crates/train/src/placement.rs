//! Which kernels and which device take a piece of work. Fitting and scoring both ask here.

use kernels::{Device, Kernels};
use probe_core::Architecture;

use crate::fitted::probe::fused_activation;
use crate::fitted::token_probe::scan_of;

/// Whether the reference does all the work on `device`. It takes no [`crate::Design`].
pub fn uses_reference(device: &Device) -> bool {
    device.kernels == Kernels::Burn
}

/// Whether the fused kernels train and apply this kind on `device`. The reference takes any other kind.
pub(crate) fn has_fast_path(device: &Device, kind: &Architecture) -> bool {
    let is_one_layer = matches!(kind, Architecture::Linear | Architecture::Structural(_) | Architecture::Depth(_));
    let is_known = is_one_layer || fused_activation(kind).is_some() || scan_of(kind, 1).is_some();
    is_known && !uses_reference(device)
}

/// Where a layer's probes are fitted and applied. The fused kernels multiply sparse rows on the CPU only.
pub fn device_for(device: &Device, is_sparse: bool) -> Device {
    if is_sparse && !uses_reference(device) { device.host() } else { device.clone() }
}

/// Whether the designs of dense layers are made on a GPU. One that `auto` took leaves ridge regression to the CPU.
pub fn designs_on_gpu(device: &Device, for_ridge: bool) -> bool {
    device.is_gpu() && (device.is_chosen || !for_ridge)
}
