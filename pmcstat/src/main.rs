//! `pmcstat`. The tool is a library too, so that tests can run it on a machine that they present.

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_arch = "x86_64",
    not(target_feature = "crt-static")
))]
mod linked_in;

fn main() -> std::process::ExitCode {
    pmcstat::main()
}
