//! `pmcstat`. The tool is a library too, so that tests can run it on a machine that they present.

fn main() -> std::process::ExitCode {
    pmcstat::main()
}
