//! The `burnprobe` command.

fn main() -> std::process::ExitCode {
    // Outside a desktop, Mesa's GPU-choosing layer prints errors about a display that nothing here needs.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    cli::main(std::env::args_os()).into()
}
