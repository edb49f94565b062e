//! Carrying out a plan.

mod baseline;
mod count;
mod list;
mod repeat;
mod replay;

use crate::plan::Plan;

pub fn run(plan: &Plan) -> pmc_cli::Result<std::process::ExitCode> {
    let result = match plan {
        Plan::List(plan) => list::run(plan),
        Plan::Replay(plan) => replay::run(plan),
        Plan::Count(plan) => count::run(plan),
        Plan::Repeat(plan) => repeat::run(plan),
    };
    // Standard error may be the output that has stalled.
    result.map_err(|failure| failure.say(crate::message::warn))
}
