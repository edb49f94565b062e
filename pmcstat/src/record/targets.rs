//! The running processes that `-t` names.

use std::collections::BTreeSet;

use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::processes;
use regex_lite::Regex;

/// The pids that the arguments of `-t` name. A pattern never matches this process.
pub fn find(arguments: &[String]) -> Result<Vec<i32>> {
    let mut pids = BTreeSet::new();
    for argument in arguments {
        let bad =
            |why: &str| Failure::new(Status::Data, format!("bad process \"{argument}\": {why}"));
        let is_negative = argument.strip_prefix('-').and_then(pmc_events::parse_number).is_some();
        if is_negative || pmc_events::parse_number(argument).is_some() {
            let pid = pmc_events::parse_number(argument).and_then(|pid| i32::try_from(pid).ok());
            pids.insert(pid.filter(|&pid| pid > 0).ok_or_else(|| bad("there is no such pid"))?);
            continue;
        }
        let pattern = Regex::new(argument)
            .map_err(|error| bad(&format!("it is not a regular expression: {error}")))?;
        let mut named = processes::all().context("cannot list the processes")?;
        named.retain(|(pid, name)| {
            pattern.is_match(name) && pid.cast_unsigned() != std::process::id()
        });
        if named.is_empty() {
            return Err(bad("no running process has a name that matches"));
        }
        pids.extend(named.into_iter().map(|(pid, _)| pid));
    }
    Ok(pids.into_iter().collect())
}
