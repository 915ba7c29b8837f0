"""Lets OpenBLAS use the processor's own kernels, so that no peer is held back. Import it before NumPy."""

import os

# OpenBLAS reads these once, as it loads. Worker processes inherit their absence.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def show_kernels() -> None:
    """Prints each BLAS that is loaded, and the processor whose kernels it has chosen."""
    from threadpoolctl import threadpool_info

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    names = {f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'unnamed')})" for pool in pools}
    print(f"BLAS kernels: {', '.join(sorted(names)) or 'unknown'}", flush=True)
