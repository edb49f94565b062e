//! `pmc_exporter`: serves counters to Prometheus.

mod exposition;
mod options;
mod privilege;
mod profiles;
mod server;
mod subject;
mod subjects;

use std::net::TcpListener;
use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use pmc_cli::{Context, Result};

const TOOL: &str = "pmc_exporter";

fn export() -> Result<ExitCode> {
    let options = options::parse()?;
    // On Linux each counter of a cgroup takes a descriptor for each CPU.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let listener = TcpListener::bind(&options.address)
        .context(format_args!("cannot listen on \"{}\"", options.address))?;
    let subjects = subjects::Subjects::open(options.chosen.clone())?;
    privilege::give_up(&options).context("cannot give up privilege")?;
    pmc_cli::warn(TOOL, format_args!("listening on http://{}/metrics", listener.local_addr()?));
    server::serve(listener, subjects, options.has_profiles).context("cannot serve")
}

fn main() -> ExitCode {
    pmc_cli::run(TOOL, export)
}
