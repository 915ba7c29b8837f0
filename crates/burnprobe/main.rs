//! The `burnprobe` command.

fn main() -> std::process::ExitCode {
    // One CPU backend multiplies on a thread pool of its own, which would ignore `--threads`.
    let single_pool = Some("MATMUL_NUM_THREADS");
    // Outside a desktop, Mesa's GPU-choosing layer prints errors about a display that nothing here needs.
    let quiet_mesa = std::env::var_os("XDG_RUNTIME_DIR").is_none().then_some("NODEVICE_SELECT");
    for name in [single_pool, quiet_mesa].into_iter().flatten() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(name, "1") };
    }
    cli::main(std::env::args_os()).into()
}
