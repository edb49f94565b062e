//! The report of `--check`: plain text that names the machine, and no host, user or path.

use std::io::{self, Write};

use libpmc::{Class, ClassInfo, NoPmu, Pmc, Request};
use pmc_cli::{Failure, Result, Status, as_text};

use super::Verdict;
use super::host::{Processor, processor};

/// The events of `pmcstat`'s summary that a machine or a user may lack, though their class is there.
const OPTIONAL: &[(&str, bool)] = &[
    #[cfg(target_os = "linux")]
    ("cpu-migrations", false),
    ("branch-misses", true),
    ("cache-misses", true),
];

pub struct Report<'a> {
    out: &'a mut dyn Write,
    /// How many checks have passed, failed, been skipped and met an error.
    tally: [u32; 4],
}

impl<'a> Report<'a> {
    pub fn begin(pmc: &Pmc, cpus: &[u32], out: &'a mut dyn Write) -> io::Result<Self> {
        let (machine, processor, system) =
            (pmc.machine(), processor(), nix::sys::utsname::uname()?);
        let driver = match std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid") {
            _ if machine.is_stock => {
                "FreeBSD's own hwpmc, whose known faults these checks avoid".to_owned()
            }
            Ok(setting) => format!("perf_event, with perf_event_paranoid at {}", setting.trim()),
            _ if cfg!(target_os = "linux") => "no perf_event".to_owned(),
            _ => "this project's hwpmc".to_owned(),
        };
        let names =
            [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
        let user = if nix::unistd::geteuid().is_root() { "root" } else { "an ordinary user" };
        for (name, value) in [
            ("version", format!("{} {}", crate::TOOL, env!("CARGO_PKG_VERSION"))),
            ("system", format!("{}, as {user}", names.join(" "))),
            ("driver", driver),
            ("processor", format!("{} ({})", processor.description, machine.cpu_type)),
            ("hypervisor", processor.hypervisor.unwrap_or_else(|| "none".to_owned())),
            ("CPUs", format!("{} online, {} checked", machine.active_cpus.len(), cpus.len())),
        ] {
            writeln!(out, "{name:<12}{}", as_text(&value))?;
        }
        Ok(Self { out, tally: [0; 4] })
    }

    pub fn class(&mut self, info: &ClassInfo) -> io::Result<()> {
        let ClassInfo { class, rows, width, .. } = info;
        let plural = if *rows == 1 { "" } else { "s" };
        writeln!(self.out, "\n{class}: {rows} row{plural} of {width} bits")?;
        if super::probes::of(*class).is_empty() {
            let why = "no workload has a known count in this class";
            self.line("", "", &Verdict::Skipped(why.into()))?;
        }
        Ok(())
    }

    pub fn line(&mut self, event: &str, check: &str, verdict: &Verdict) -> io::Result<()> {
        let (place, word, text) = match verdict {
            Verdict::Passed(text) => (0, "ok", text),
            Verdict::Failed(text) => (1, "FAILED", text),
            Verdict::Skipped(text) => (2, "skipped", text),
            Verdict::Error(text) => (3, "ERROR", text),
        };
        self.tally[place] += 1;
        writeln!(self.out, "  {word:<8} {event:<13} {check:<17} {}", as_text(text))?;
        // If the next check hangs the machine, the report shows which it was.
        self.out.flush()
    }

    pub fn finish(self, pmc: &Pmc) -> Result<()> {
        let Self { out, tally: [passed, failed, skipped, errors] } = self;
        let has = |class| pmc.machine().classes.iter().any(|info| info.class == class);
        let known = [Class::TSC, Class::IAP, Class::IAF, Class::K8, Class::BERI];
        let refusal = |event| pmc.allocate(&Request::process(event)).err();
        let no_pmu = refusal("instructions").zip(pmc.machine().no_pmu());

        writeln!(out, "\nMissing")?;
        for class in known.into_iter().filter(|&class| !has(class)) {
            let why = why_missing(class, &processor(), no_pmu.as_ref());
            writeln!(out, "  {:<15} {why}", class.to_string())?;
        }
        for (event, _) in OPTIONAL.iter().filter(|(_, needs_pmu)| no_pmu.is_none() || !needs_pmu) {
            refusal(*event).map(|why| writeln!(out, "  {event:<15} {why}")).transpose()?;
        }
        writeln!(out, "\n{passed} passed, {} failed, {skipped} skipped", failed + errors)?;
        out.flush()?;

        let (status, why) = match (failed, errors, passed) {
            (1.., ..) => (
                Status::Miscount,
                "a class miscounts; do not trust it, and put this output in a bug report",
            ),
            (_, 1.., _) => {
                (Status::System, "an operation was refused; put this output in a bug report")
            }
            (.., 0) => {
                (Status::Unavailable, "nothing could be counted; each skipped line says why")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(status, format!("the check has failed: {why}")))
    }
}

/// The reason, then the remedy. `no_pmu` is the library's refusal and its kind, if no hardware class is there.
fn why_missing(
    class: Class,
    processor: &Processor,
    no_pmu: Option<&(libpmc::Error, NoPmu)>,
) -> String {
    let vendor = processor.vendor.as_str();
    let (is_its, owners) = match class {
        Class::TSC => (!vendor.is_empty(), "x86-64"),
        Class::K8 => (["AuthenticAMD", "HygonGenuine"].contains(&vendor), "AMD's"),
        Class::BERI => (false, "BERI and CHERI MIPS"),
        _ => (vendor == "GenuineIntel", "Intel's"),
    };
    if !is_its {
        return format!("only {owners} processors have it; there is nothing to do");
    }
    let why = no_pmu.map_or("the processor does not offer it", |(error, _)| error.cause());
    let remedy = match processor.hypervisor {
        Some(_) => {
            "turn on the virtual PMU (KVM: -cpu host,pmu=on; VMware: virtualized performance counters), or use bare metal"
        }
        None if matches!(no_pmu, Some((_, NoPmu::Hybrid))) => {
            "use software events, such as CLOCK.PROF"
        }
        None => {
            "see whether the firmware turns the counters off, and what dmesg says; else report this output"
        }
    };
    format!("{why}; {remedy}")
}
