//! Downloading a file.

use std::process::{Command, Stdio};

/// The command that writes what `url` has to its standard output, and gives up on a server that is
/// silent for a minute. It is the system's own program, which knows its certificates and proxies. A
/// TLS library would make the tools much larger.
#[must_use]
pub fn download(url: &str) -> Command {
    let (program, options) = if cfg!(target_os = "freebsd") {
        ("fetch", "-q -T 60 -o - --")
    } else {
        ("curl", "-fsSL --globoff --connect-timeout 60 --speed-time 60 --url")
    };
    let mut command = Command::new(program);
    command.args(options.split(' ')).arg(url).stdin(Stdio::null());
    command
}
