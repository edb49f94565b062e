//! `/debug/pprof/profile`. `pmcstat` does the work, so its memory goes when the profile is done.

use std::process::{Command, Stdio};
use std::sync::Mutex;

use hyper::StatusCode;

const SECONDS_MAX: u32 = 60;
/// As in Go's own handler.
const SECONDS: u32 = 30;

static RUNNING: Mutex<()> = Mutex::new(());

/// Profiles the whole system for as long as `query` says, or says why not.
pub fn profile(query: &str) -> Result<Vec<u8>, (StatusCode, String)> {
    let seconds = query
        .split('&')
        .find_map(|it| it.strip_prefix("seconds="))
        .map_or(Some(SECONDS), |it| it.parse().ok());
    let seconds = seconds.filter(|it| (1..=SECONDS_MAX).contains(it));
    let seconds = seconds.ok_or((
        StatusCode::BAD_REQUEST,
        format!("give seconds=N, with N from 1 to {SECONDS_MAX}"),
    ))?;
    let _running = RUNNING.try_lock().map_err(|_| {
        (
            StatusCode::TOO_MANY_REQUESTS,
            "another profile is being taken; ask again when it is done".into(),
        )
    })?;
    let failed = |why| (StatusCode::INTERNAL_SERVER_ERROR, why);
    let beside = std::env::current_exe()
        .ok()
        .map(|it| it.with_file_name("pmcstat"))
        .filter(|it| it.is_file());
    let mut command = Command::new(beside.unwrap_or("pmcstat".into()));
    command
        .args(["-q", "--system", "--pprof", "-", "-l", &seconds.to_string()])
        .stdin(Stdio::null());
    let output = command.output().map_err(|why| {
        failed(format!("cannot run pmcstat: {why}; install it beside the exporter"))
    })?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(failed(String::from_utf8_lossy(&output.stderr).trim().into()))
    }
}
