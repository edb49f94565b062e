//! The command line.

use pmc_cli::{Failure, Grammar, Result, Task, flag, repeated, valued};
use pmc_events::metrics::split_metrics;
use pmc_measure::metrics::Asked;
use pmc_measure::services::Kind;

const HOST: &str = "127.0.0.1";
const PORT: u16 = 9767;

const SYNOPSIS: &str = "\
Serves performance counters to Prometheus, on FreeBSD and Linux.

Usage: pmc_exporter [OPTION]...";

const OVERVIEW: &str = "\
With no option it serves a summary of each CPU at 127.0.0.1:9767/metrics.
--event and --metrics add to that, and --cgroup and --jail count services.
--help lists every option, and pmc_exporter(8) is the manual.";

pub struct Options {
    pub address: String,
    pub user: String,
    pub has_profiles: bool,
    pub chosen: Chosen,
}

/// What is counted, and where.
#[derive(Clone)]
pub struct Chosen {
    pub has_defaults: bool,
    /// Each event as it was typed, and its specifier.
    pub events: Vec<(String, String)>,
    pub metrics: Asked,
    pub is_system: bool,
    pub services: Vec<(Kind, String)>,
}

#[rustfmt::skip]
fn grammar() -> Grammar {
    let tasks = vec![
        Task("Choose what to count", vec![
            repeated("event", "A,B,C", "Count these too; qualifiers follow a colon"),
            repeated("metrics", "A,B,C", "Work out these metrics or groups; NAME=FORMULA defines one"),
            flag("no-defaults", "Leave out the summary's events, and energy"),
        ], &[("Add the major page faults", "pmc_exporter --event major-faults")]),
        Task("Choose where", vec![
            repeated("cgroup", "PATH", "On Linux, count in this cgroup; a last * matches any rest"),
            repeated("jail", "NAME", "On FreeBSD, count in this jail; a last * matches any rest"),
            flag("system", "Count on each CPU too (default without --cgroup or --jail)"),
        ], &[("Count each of systemd's services", "pmc_exporter --cgroup '/system.slice/*'")]),
        Task("Serve", vec![
            valued("web.listen-address", "HOST:PORT", "Listen here (default: 127.0.0.1:9767)"),
            flag("profiles", "Serve /debug/pprof/profile?seconds=N, for N up to 60"),
            valued("user", "NAME", "Become this user, if started as root (default: nobody)"),
        ], &[("Let other machines scrape", "pmc_exporter --web.listen-address :9767")]),
    ];
    Grammar { name: crate::TOOL, synopsis: SYNOPSIS, overview: OVERVIEW, tasks, groups: vec![] }
}

pub fn parse() -> Result<Options> {
    let matches = match std::env::args_os().len() {
        1 => grammar().defaults(),
        _ => pmc_cli::parse(grammar)?,
    };
    let all = |name| matches.get_many::<String>(name).into_iter().flatten();
    let mut events = Vec::new();
    for list in all("event") {
        let items = pmc_events::split_list(list)
            .map_err(|why| Failure::usage(format!("bad list \"{list}\" for --event: {why}")))?;
        events.extend(items.into_iter().map(|(typed, event)| (typed.to_owned(), event)));
    }
    let items =
        Vec::from_iter(all("metrics").flat_map(|list| split_metrics(list)).map(str::to_owned));
    let has_defaults = !matches.get_flag("no-defaults");
    if !has_defaults && events.is_empty() && items.is_empty() {
        return Err(Failure::usage("nothing to count: --no-defaults needs --event or --metrics"));
    }
    let services = Vec::from_iter(
        [Kind::Cgroup, Kind::Jail]
            .into_iter()
            .flat_map(|kind| all(kind.word()).map(move |name| (kind, name.clone()))),
    );
    let address = match all("web.listen-address").next_back().map(|it| it.trim()) {
        None => format!("{HOST}:{PORT}"),
        Some(port) if port.parse::<u16>().is_ok() => format!("{HOST}:{port}"),
        // As with Prometheus's own exporters, no host means every address.
        Some(address) if address.starts_with(':') => format!("0.0.0.0{address}"),
        Some(address) => address.to_owned(),
    };
    let is_system = services.is_empty() || matches.get_flag("system");
    Ok(Options {
        address,
        user: all("user").next_back().map_or("nobody", |it| it).to_owned(),
        has_profiles: matches.get_flag("profiles"),
        chosen: Chosen {
            has_defaults,
            events,
            metrics: Asked { items, ..Asked::default() },
            is_system,
            services,
        },
    })
}
