//! The report of `--check`, as text or as one JSON object. It names the machine, and no host, user or path.

use std::io::{self, Write};

use libpmc::{ClassInfo, Pmc};
use pmc_cli::{Failure, Result, Status, as_text, json_line};
use serde_json::{Value, json};

use super::Verdict;
use super::host::{kernel_pmus, processor};

pub struct Report<'a> {
    out: &'a mut dyn Write,
    as_json: bool,
    machine: Value,
    classes: Vec<(ClassInfo, Vec<Value>)>,
    /// How many checks have passed, failed, been skipped and met an error, and how many events are absent.
    tally: [u32; 5],
}

impl<'a> Report<'a> {
    pub fn begin(
        pmc: &Pmc,
        cpus: &[u32],
        as_json: bool,
        out: &'a mut dyn Write,
    ) -> io::Result<Self> {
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
        let (version, is_root) = (env!("CARGO_PKG_VERSION"), nix::unistd::geteuid().is_root());
        let object = json!({
            "version": version,
            "system": names[0],
            "release": names[1],
            "architecture": names[2],
            "root": is_root,
            "driver": driver,
            "kernel_pmus": kernel_pmus(),
            "processor": processor.description,
            "microcode": processor.microcode,
            "cpuid": processor.cpuid,
            "cpu_type": machine.cpu_type,
            "hypervisor": processor.hypervisor,
            "cpus_online": machine.active_cpus.len(),
            "cpus_checked": cpus.len(),
        });
        let mut report = Self { out, as_json, machine: object, classes: Vec::new(), tally: [0; 5] };
        let user = if is_root { "root" } else { "an ordinary user" };
        let no_hypervisor = if cfg!(target_arch = "x86_64") { "none" } else { "unknown" };
        for (name, value) in [
            ("version", format!("{} {version}", crate::TOOL)),
            ("system", format!("{}, as {user}", names.join(" "))),
            ("driver", driver),
            ("processor", format!("{} ({})", processor.description, machine.cpu_type)),
            ("hypervisor", processor.hypervisor.unwrap_or(no_hypervisor.to_owned())),
            ("CPUs", format!("{} online, {} checked", machine.active_cpus.len(), cpus.len())),
        ] {
            report.print(&format!("{name:<12}{}", as_text(&value)))?;
        }
        Ok(report)
    }

    /// Writes a line of the text at once. If the next check hangs the machine, that shows which it was.
    fn print(&mut self, line: &str) -> io::Result<()> {
        if self.as_json {
            Ok(())
        } else {
            writeln!(self.out, "{line}").and_then(|()| self.out.flush())
        }
    }

    pub fn class(&mut self, info: &ClassInfo) -> io::Result<()> {
        self.classes.push((*info, Vec::new()));
        let ClassInfo { class, rows, width, .. } = info;
        let plural = if *rows == 1 { "" } else { "s" };
        self.print(&format!("\n{class}: {rows} row{plural} of {width} bits"))
    }

    pub fn line(&mut self, event: &str, check: &str, verdict: &Verdict) -> io::Result<()> {
        let (place, word, text) = match verdict {
            Verdict::Passed(text) => (0, "ok", text),
            Verdict::Failed(text) => (1, "FAILED", text),
            Verdict::Skipped(text) => (2, "skipped", text),
            Verdict::Error(text) => (3, "ERROR", text),
            Verdict::Absent(text) => (4, "absent", text),
        };
        self.tally[place] += 1;
        if let Some((_, checks)) = self.classes.last_mut() {
            let result = word.to_lowercase();
            checks
                .push(json!({ "event": event, "check": check, "result": result, "detail": text }));
        }
        self.print(&format!("  {word:<8} {event:<13} {check:<17} {}", as_text(text)))
    }

    /// Ends with what is `missing`, each with the reason, and with the tally.
    pub fn finish(mut self, missing: &[(String, String)]) -> Result<()> {
        let [passed, miscounts, skipped, errors, absent] = self.tally;
        let (status, why) = match (miscounts, errors, passed) {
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
            _ => (Status::Ok, ""),
        };
        let failed = miscounts + errors;
        self.print("\nMissing")?;
        missing
            .iter()
            .try_for_each(|(name, why)| self.print(&format!("  {name:<15} {}", as_text(why))))?;
        let more = if absent > 0 { format!(", {absent} absent") } else { String::new() };
        self.print(&format!("\n{passed} passed, {failed} failed, {skipped} skipped{more}"))?;
        if self.as_json {
            let class = |(info, checks): &(ClassInfo, Vec<Value>)| {
                let ClassInfo { class, rows, width, caps, .. } = info;
                let caps = Value::from_iter(caps.iter_names().map(|(name, _)| name));
                json!({ "class": class.to_string(), "rows": rows, "width": width, "caps": caps, "checks": checks })
            };
            let object = json!({
                "machine": self.machine,
                "classes": self.classes.iter().map(class).collect::<Value>(),
                "missing": missing.iter().map(|(name, why)| json!({ "name": name, "reason": why })).collect::<Value>(),
                "passed": passed,
                "failed": failed,
                "skipped": skipped,
                "absent": absent,
                "exit_status": status as u8,
            });
            self.out.write_all(json_line(&object).as_bytes()).and_then(|()| self.out.flush())?;
        }
        if status == Status::Ok {
            Ok(())
        } else {
            Err(Failure::new(status, format!("the check has failed: {why}")))
        }
    }
}
