//! The arguments, turned into a plan. It is checked as far as that is possible without the machine.

mod compare;
mod events;
mod grammar;
mod keys;
mod line;
mod modes;
mod repeats;
mod reports;
mod sampling;

pub fn parse() -> pmc_cli::Result<crate::plan::Plan> {
    modes::plan(&line::Line(pmc_cli::parse_sparsely(grammar::grammar, &grammar::NOT_WITH_CSV)?))
}
